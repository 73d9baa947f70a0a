# shellcheck shell=bash
# Decides where the CUDA toolkit comes from. PLUGBENCH_CUDA is AUTO (the default), ON or OFF.

# Prints the folder of an installed toolkit that the back end can be built with, or nothing.
find_cuda_toolkit() {
  local nvcc root version folder
  nvcc=$(command -v nvcc) || nvcc=${CUDA_HOME:-/usr/local/cuda}/bin/nvcc
  [[ -x $nvcc ]] || return 0
  # What is on the path may be a wrapper, so nvcc is asked where it really is.
  [[ $("$nvcc" --dryrun -E -x cu /dev/null 2>&1) =~ _HERE_=([^$'\n']+) ]] || return 0
  root=$(dirname "$(readlink -f "${BASH_REMATCH[1]}")")
  version=$("$nvcc" --version) || return 0
  # 12.8 is the first that takes GCC 14 and builds for sm_100 and sm_120.
  [[ $version =~ release\ ([0-9]+)\.([0-9]+) ]] || return 0
  ((BASH_REMATCH[1] * 100 + BASH_REMATCH[2] >= 1208)) || return 0
  for folder in "${CUDNN_ROOT:-$root}/include" /usr/include /usr/include/x86_64-linux-gnu; do
    [[ ! -e $folder/cudnn_graph.h ]] || { echo "$root" && return; }
  done
}

# Prints the newest major version of CUDA that the driver serves, or nothing without a driver.
find_cuda_driver() {
  local report
  report=$(nvidia-smi 2>/dev/null) || return 0
  [[ ! $report =~ CUDA[A-Z\ ]*Version:\ *([0-9]+) ]] || echo "${BASH_REMATCH[1]}"
}

# Prints what the environment needs beyond environment.yml, one package a line.
list_cuda_packages() {
  local driver version=13.0
  [[ $PLUGBENCH_CUDA != OFF && -z $(find_cuda_toolkit) ]] || return 0
  driver=$(find_cuda_driver)
  [[ -n $driver || $PLUGBENCH_CUDA == ON ]] || return 0
  if ((${driver:-13} < 12)); then
    say "the NVIDIA driver serves only CUDA $driver, and the CUDA back end needs 12; update it"
    return 0
  fi
  ((${driver:-13} > 12)) || version=12.9
  printf '%s\n' "cuda-version=$version" cuda-nvcc cuda-cudart-dev libcublas-dev "libcudnn-dev=9"
}
