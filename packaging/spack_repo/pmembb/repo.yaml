repo:
  namespace: pmembb
  api: v2.0
