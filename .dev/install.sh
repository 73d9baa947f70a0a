# shellcheck shell=bash
# Installs and packages. Both start from a stage, so a failure there leaves the target as it was.

# with_stage COMMAND...: calls COMMAND... FOLDER, where FOLDER holds an install that stands alone.
with_stage() (
  umask 022
  stage=$(mktemp -d "$ROOT/build/stage.XXXXXX")
  trap 'rm -rf "$stage"' EXIT
  env -u DESTDIR cmake --install "$ROOT/build" --prefix "$stage/plugbench" >/dev/null
  python "$ROOT/.dev/carry.py" "$stage/plugbench" "$TOOLCHAIN"
  "$@" "$stage/plugbench"
)

# copy_into PREFIX STAGE
copy_into() {
  mkdir -p "$1"
  # These are ours alone. The folder of plugins may also hold the user's.
  rm -rf "$1"/lib/plugbench/libraries "$1"/share/plugbench/{licences,docs,sdk/templates}
  # A program that is running keeps its old files.
  cp -R --remove-destination "$2/." "$1"
}

# archive_as FILE STAGE
archive_as() {
  tar --create --file "$2.tar.gz" --use-compress-program "gzip -1" --sort=name \
    --owner=0 --group=0 --numeric-owner --directory "$(dirname "$2")" \
    --transform "s/^plugbench/$(basename "$1" .tar.gz)/" plugbench
  mv "$2.tar.gz" "$1"
}

# install_program PREFIX
install_program() {
  local prefix existing
  prefix=$(realpath -m -- "$1")
  [[ $prefix != "$ROOT" && $prefix != "$(realpath -m "$ROOT/build")" ]] ||
    die "$prefix is the checkout or its build folder; give a folder such as ~/.local"
  existing=$prefix
  until [[ -e $existing ]]; do
    existing=$(dirname "$existing")
  done
  [[ -d $existing && -w $existing ]] ||
    die "cannot install into $prefix: $existing is not a folder that you can write to"
  build_program
  with_lock "$ROOT/build" with_stage copy_into "$prefix"
  say "installed; try: $prefix/bin/plugbench run quickstart"
}

package_program() {
  local version archive
  build_program
  version=$("$ROOT/build/bin/plugbench" --version)
  archive=$ROOT/build/${version// /-}-linux-$(uname -m).tar.gz
  with_lock "$ROOT/build" with_stage archive_as "$archive"
  echo "$archive"
}
