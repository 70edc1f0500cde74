# shellcheck shell=bash
# What the scripts that fill the cache of Rubies share.

cache=${XDG_CACHE_HOME:-$HOME/.cache}/memattach/rubies
mkdir -p "$cache"

fail() {
  echo "$0: $*" >&2
  exit 1
}

# Two runs of one script would otherwise delete each other's half-made work.
lock_cache() {
  exec 9>"$cache/.$(basename "$0").lock"
  flock 9
}

# logged FILE COMMAND... shows the command's output only if it fails.
logged() {
  local log=$1 status
  shift
  # Testing the command with || would switch off errexit inside it.
  set +e
  (
    set -e
    "$@"
  ) >"$log" 2>&1
  status=$?
  set -e
  if ((status)); then
    tail -n 30 "$log" >&2
    fail "$1 failed; its full output is in $log"
  fi
  rm "$log"
}

# The Debian archive that apt uses on this machine; nothing before the first apt-get update.
debian_mirror() {
  # shellcheck disable=SC2016 # apt expands it
  apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p
}

print_list() {
  local IFS=:
  echo "$*"
}
