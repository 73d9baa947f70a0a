# shellcheck shell=bash
# Runs every test, and then the host's again under AddressSanitizer and UndefinedBehaviorSanitizer.

# The host's tests are those that mirror core, and those of the readers of data files.
list_host_tests() {
  local name
  for name in base host tools cli datasets; do
    [[ ! -e $ROOT/tests/$name/CMakeLists.txt ]] || echo "tests/$name"
  done
}

# run_ctest FOLDER [CTEST_ARGS...]: a failure is left for the tally to find in FOLDER/tests.xml.
run_ctest() {
  rm -f "$1/tests.xml"
  ctest --test-dir "$1" --output-junit "$1/tests.xml" --parallel "$(nproc)" --output-on-failure \
    "${@:2}" || true
}

# PyTorch has an environment of its own, so that only CI pays for the download.
provide_torch() {
  local packages=(python=3.12 'pytorch=2.*=cpu_generic*' numpy safetensors 'transformers=5.*' pip)
  # conda-forge's onnxscript is too old for its PyTorch, so the ONNX exporters' libraries are wheels.
  local wheels=('onnx==1.*' 'onnxscript==0.*') key prefix
  key=$(sha256 <<<"${packages[*]} ${wheels[*]}")
  prefix=$CACHE/pytorch/${key:0:16}
  [[ -e $prefix/.complete ]] || create_environment "$prefix" "${packages[@]}" >&2 </dev/null
  with_lock "$prefix" "$prefix/bin/python" -m pip install --quiet --root-user-action ignore \
    "${wheels[@]}" </dev/null ||
    say "could not install ${wheels[*]}, so the test of exported models will be skipped"
  export PLUGBENCH_TORCH_PYTHON=$prefix/bin/python
}

# Clang instruments in a third of GCC's time, and its programs start far sooner. It takes GCC's C++
# library and OpenMP runtime, which the toolchain's libraries use.
configure_sanitized() {
  local gcc=$CXX libgcc flags
  libgcc=$("$gcc" -print-libgcc-file-name)
  flags="--sysroot='$("$gcc" -print-sysroot)/' --gcc-install-dir='${libgcc%/*}'"
  CC=$TOOLCHAIN/bin/clang-22 CXX=$TOOLCHAIN/bin/clang++-22 \
    configure "$1" -DPLUGBENCH_SANITIZE=ON -DPLUGBENCH_CUDA=OFF -DCMAKE_{C,CXX}_FLAGS="$flags" \
    -DCMAKE_BUILD_RPATH="$TOOLCHAIN/lib" -DPLUGBENCH_OPENMP_COMPILER="$gcc"
}

# probe_plugins FOLDER: fills the cache that tests copy into their homes, so that each need not start
# a process for every bundled plugin. If this fails, the tests will say why.
probe_plugins() {
  rm -rf "$1/tests/cache"
  XDG_CACHE_HOME=$1/tests/cache XDG_DATA_HOME=$1/tests/cache PLUGBENCH_PLUGIN_PATH='' \
    "$1/bin/plugbench" list &>/dev/null || true
}

run_tests() {
  local release=$ROOT/build sanitized=$ROOT/build-sanitize folders
  [[ ${CI:-} != true || -n ${PLUGBENCH_TORCH_PYTHON:-} ]] || provide_torch
  configure_release
  build_in "$release" all
  run_ctest "$release" "$@"

  say "the host's tests again, under ASan and UBSan"
  # A report aborts, so that it cannot pass for one of the program's own exit codes. Signals are
  # left alone, so that the plugins that crash on purpose die as they would for a user.
  local both=abort_on_error=1:allow_addr2line=1
  export ASAN_OPTIONS=$both:handle_segv=0:handle_sigbus=0${ASAN_OPTIONS:+:$ASAN_OPTIONS}
  export UBSAN_OPTIONS=$both:print_stacktrace=1${UBSAN_OPTIONS:+:$UBSAN_OPTIONS}
  mapfile -t folders < <(list_host_tests)
  with_lock "$sanitized" configure_sanitized "$sanitized"
  build_in "$sanitized" "${folders[@]/%//all}"
  probe_plugins "$sanitized"
  mkdir -p "$sanitized/host"
  printf 'subdirs("../%s")\n' "${folders[@]}" >"$sanitized/host/CTestTestfile.cmake"
  run_ctest "$sanitized/host" "$@"

  python "$ROOT/.dev/tally.py" "$release/tests.xml" "$sanitized/host/tests.xml"
}
