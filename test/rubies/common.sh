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

# fetch_source SUITE PACKAGE FOLDER unpacks a source package of Debian's. It gives apt lists of its
# own, so that the system's need no deb-src line.
fetch_source() (
  local suite=$1 package=$2 source=$3 apt_dir=$3.apt mirror
  local keyring=/usr/share/keyrings/debian-archive-keyring.gpg
  mirror=$(debian_mirror)
  [[ $mirror ]] || fail "apt knows no Debian archive; run apt-get update and try again"
  mkdir -p "$apt_dir"/lists/partial
  echo "deb-src [signed-by=$keyring] $mirror $suite main" >"$apt_dir/sources.list"
  local apt=(apt-get -qq -o Dir::Etc::SourceList="$apt_dir/sources.list" -o Dir::Etc::SourceParts=-
    -o Dir::State::Lists="$apt_dir/lists" -o Dir::Cache="$apt_dir")
  cd "$apt_dir" || exit
  "${apt[@]}" update
  "${apt[@]}" source --download-only "$package"
  dpkg-source --extract ./*.dsc "$source"
)

# fetch_ruby_source SUITE VERSION FOLDER leaves the folder ready for configure.
fetch_ruby_source() (
  fetch_source "$1" "ruby$2" "$3"
  cd "$3" || exit
  cp /usr/share/misc/config.{guess,sub} tool/
  autoconf
  # No test uses the bundled gems, and some have extensions to compile.
  rm -rf .bundle/* gems/*.gem
  : >gems/bundled_gems
)

print_list() {
  local IFS=:
  echo "$*"
}
