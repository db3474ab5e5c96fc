#include "base/rules.hpp"

#include <gmock/gmock.h>

#include "tests/logstore/scratch.hpp"

namespace pmembb {
namespace {

Settings ruled(std::string_view rules, const std::string& path) {
  Settings settings;
  setting_named("rules").assign("io_pmembb_rules", rules, settings);
  return with_rule(settings, rule_for(settings.rules, path));
}

TEST(PathPattern, MatchesWholeNamesAtTheEndOfAPath) {
  const std::string path = "/scratch/run.7/ckpt/step-12.h5";
  for (const char* glob :
       {"*", "*.h5", "step-??.h5", "step-[0-9]*", "ckpt/*", "./ckpt/*", "../ckpt//*", "ckpt/", "run.*/", "run.7/**",
        "**/*.h5", "ckpt/**/*.h5", "*.{nc,h5}", "{a,{b,ckpt}}/*", "/scratch/*/*/*"}) {
    EXPECT_TRUE(PathPattern(glob).matches(path)) << glob;
  }
  for (const char* glob :
       {"h5", "12.h5", "*.H5", "kpt/*", "ckpt", "run.7/*", "/ckpt/*", "/scratch/*", "*.h5/", "*.{nc,h}"})
    EXPECT_FALSE(PathPattern(glob).matches(path)) << glob;
  EXPECT_FALSE(PathPattern("ckpt/*").matches("/scratch/ckpt/../result"));
  EXPECT_TRUE(PathPattern("~/run/*").matches(with_home_folder("~/run/file")));
}

TEST(PathPattern, SeesThroughLinksOnEitherSide) {
  const Scratch scratch;
  std::filesystem::create_directory(scratch / "real");
  std::filesystem::create_directory_symlink("real", scratch / "link");
  EXPECT_TRUE(PathPattern("link/*").matches(scratch / "link/new"));
  EXPECT_TRUE(PathPattern("real/*").matches(scratch / "link/new"));
  EXPECT_TRUE(PathPattern(scratch / "link/*").matches(scratch / "real/new"));
  EXPECT_FALSE(PathPattern(scratch / "link/*").matches(scratch / "new"));
}

TEST(Rules, OnlyTheFirstMatchApplies) {
  constexpr const char* kRules = "*.scratch:drain=keep;ckpt/*:drain=background,redundancy=1";
  EXPECT_EQ(ruled(kRules, "ckpt/a.scratch").drain, DrainMode::kKeep);
  EXPECT_EQ(ruled(kRules, "ckpt/a.scratch").redundancy, 0);
  EXPECT_EQ(ruled(kRules, "ckpt/a").drain, DrainMode::kBackground);
  EXPECT_EQ(ruled(kRules, "ckpt/a").redundancy, 1);
  EXPECT_EQ(ruled(kRules, "result").drain, DrainMode::kSync);
}

TEST(Rules, AsPeopleTypeThem) {
  for (const char* text : {" *.nc : enable = no ; *.h5 : Drain = KEEP , cache = on ; ", "*.h5:drain=keep,cache=1,",
                           "\"*.h5:pmembb_drain=keep,io_pmembb_cache=true\"", "'*.h5':drain='keep',cache='true'",
                           "*.nc:enable=no\r\n*.h5:drain=keep,cache=true\r\n", "t=12:00/*:drain=keep,cache=true",
                           "12:00/*:drain=keep,cache=true;;", "'*.h5:drain=keep,cache=true' # mine; for now, only",
                           "# checkpoints\n\u00a0*.{h5,nc}:cache=true,drain_rate=1 GiB/s,drain=keep"}) {
    for (const char* path : {"/12:00/a.h5", "/t=12:00/a.h5"}) {
      const Settings settings = ruled(text, path);
      const bool other_folder = std::string_view(text).find("12:00") != std::string::npos && text[0] != path[1];
      EXPECT_EQ(settings.drain == DrainMode::kKeep && settings.cache, !other_folder) << text << " " << path;
    }
  }
  for (const char* text : {"", " None ", ";", "# later"}) EXPECT_EQ(ruled(text, "a").rules, "") << text;
}

TEST(Rules, ABadOneIsNamedWithItsFault) {
  const std::map<std::string, std::string> faults{
      {"*.h5", "PATTERN:NAME=VALUE"},
      {"*.h5:keep", "PATTERN:NAME=VALUE"},
      {"drain=keep", "PATTERN:NAME=VALUE"},
      {":drain=keep", "PATTERN:NAME=VALUE"},
      {"*.h5:drain=kepe", "accepts sync, background"},
      {"*.h5:drain=keep cache=true", "accepts sync, background"},
      {"*.h5:drain_rate=", "drain_rate has no value"},
      {"*.h5:drian=keep", "'drian' is none of drain,"},
      {"*.h5:size=1G", "'size' is none of"},
      {"*.h5:flush=wait", "'flush' is none of"},
      {"*.h5:drain=keep,*.nc:drain=keep", "a semicolon ends a rule"},
      {"*.[ch:drain=keep", "'[' is not closed"},
      {"*.{h5:drain=keep", "'{' is not closed"},
  };
  for (const auto& [rule, fault] : faults) {
    const auto failure = failure_of([text = "good:cache=true;" + rule] { ruled(text, "a"); });
    ASSERT_TRUE(failure) << rule;
    EXPECT_THAT(failure->what(), testing::AllOf(testing::HasSubstr(quote(rule)), testing::HasSubstr(fault)));
  }
}

}  // namespace
}  // namespace pmembb
