# shellcheck shell=bash
# Configures and builds. All output goes to standard error, which leaves the other to the program.

# with_lock FOLDER COMMAND...: two builds in one folder would corrupt it.
with_lock() (
  umask o-w # the program refuses a plugin that anyone can write to
  mkdir -p "$1"
  exec 9>"$1/.dev-lock"
  if ! flock --nonblock 9; then
    say "waiting for another ./dev that is building in $1"
    flock 9
  fi
  "${@:2}" >&2
)

# configure FOLDER [CMAKE_OPTIONS...]
configure() {
  local folder=$1 werror=OFF
  shift
  [[ ${CI:-} != true ]] || werror=ON
  local options=(-G Ninja -S "$ROOT" -B "$folder" "-DPLUGBENCH_WERROR=$werror"
    "-DCMAKE_MAKE_PROGRAM=$TOOLCHAIN/bin/ninja" "-DPLUGBENCH_CUDA=$PLUGBENCH_CUDA"
    "-DCUDAToolkit_ROOT=$CUDA_TOOLKIT" "$@")

  # The marks are kept in CMake's cache, and so go with it when someone else makes a new one.
  local cache=$folder/CMakeCache.txt origin settings
  origin=DEV_ORIGIN:INTERNAL=$(sha256 <<<"$CXX $CUDA_TOOLKIT $ROOT")
  settings=DEV_SETTINGS:INTERNAL=$(sha256 <<<"${options[*]}")
  if ! grep -qsxF "$origin" "$cache"; then
    [[ ! -e $cache ]] || say "$folder was made with another toolchain or checkout; starting anew"
    options+=(--fresh)
  elif grep -qxF "$settings" "$cache" && [[ -e $folder/.dev-configured ]]; then
    return
  fi
  rm -f "$folder/.dev-configured"
  # Another active conda environment sets these to its own folders.
  env -u CFLAGS -u CXXFLAGS -u CPPFLAGS -u LDFLAGS -u CONDA_PREFIX \
    cmake "${options[@]}" -Wno-unused-cli "-D$origin" "-D$settings"
  touch "$folder/.dev-configured"
}

# compile FOLDER TARGETS...
compile() {
  cmake --build "$1" --target "${@:2}"
  # A plugin that is no longer built must not be found at run time.
  ninja -C "$1" -t cleandead >/dev/null
}

build_in() {
  with_lock "$1" compile "$@"
}

configure_release() {
  with_lock "$ROOT/build" configure "$ROOT/build" -DPLUGBENCH_SANITIZE=OFF
}

build_program() {
  configure_release
  build_in "$ROOT/build" core/all plugins/all
}
