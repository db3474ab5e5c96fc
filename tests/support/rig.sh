# shellcheck shell=bash
# What the rigs share: becoming root, private namespaces, and giving up. Sourced by the scripts in tests/rigs.

PATH=$PATH:/usr/sbin:/sbin

# A rig that cannot start is a reported skip, except in CI.
cannot_start() {
  trap - EXIT
  echo "${0##*/}: cannot start: $1" >&2
  if [[ ${CI-} == true ]]; then exit 1; fi
  exit 77
}

require() {
  local program
  for program; do
    command -v "$program" >/dev/null || cannot_start "$program is not installed"
  done
}

# Runs this script again with the given arguments as root, with the caller's environment, unless it is root already.
become_root() {
  ((EUID != 0)) || return 0
  require sudo
  sudo --preserve-env true || cannot_start "sudo was refused"
  local name restored=()
  for name in PATH TMPDIR PYTHONPATH LD_LIBRARY_PATH LD_PRELOAD; do # sudo drops these even with --preserve-env
    if [[ -v $name ]]; then restored+=("$name=${!name}"); fi
  done
  exec sudo --preserve-env env "${restored[@]}" OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 "$0" "$@"
}

# Runs `$0 --inside STATE ARGUMENT...` as the first process of new namespaces, and exits with its status. STATE is an
# empty folder. It goes, with every process and mount of the namespaces, when that script ends or this one is stopped.
isolate() {
  local namespaces=(--pid --fork --kill-child --mount-proc --net --uts --ipc --mount)
  require unshare nsenter ip
  unshare "${namespaces[@]}" true || cannot_start "namespaces cannot be made here"
  state=$(mktemp -d)
  trap 'jobs -p | xargs -r kill -KILL; wait 2>/dev/null; rm -rf "$state"' EXIT
  # Open MPI names its session folder after the host and process id, which repeat from one rig to the next.
  mkdir "$state/mpi"
  export OMPI_MCA_orte_tmpdir_base=$state/mpi PRTE_MCA_prte_tmpdir_base=$state/mpi
  unshare "${namespaces[@]}" "$0" --inside "$state" "$@" <&0 & # in the background, because unshare ignores SIGTERM
  wait $!
  exit
}

# Between these two, a failure is the rig's and not the command's.
begin_setup() { trap 'cannot_start "this failed: $BASH_COMMAND"' EXIT; }
end_setup() { trap - EXIT; }
