# The toolchain and libraries that ./dev installs. A change to the list makes a new environment.
# Keep to one plain `- package` a line: ./dev reads them without a YAML parser.
name: plugbench
channels:
  - conda-forge
  - nodefaults
dependencies:
  # Build
  - gcc=14
  - gxx=14
  - sysroot_linux-64=2.28
  - cmake>=3.25
  - ninja
  - ccache
  - patchelf  # makes the libraries of a package find each other
  # Libraries
  - libboost-devel=1.91
  - yaml-cpp=0.8
  - nlohmann_json=3.12
  - onednn=3.13.*=omp_*
  - libhwy=1.4
  - openssl=3
  - zlib
  - libjpeg-turbo=3
  - libpng=1.6
  - openexr=3
  - ffmpeg=8.*=lgpl_*
  - libcurl=8
  - libprotobuf
  - onnx=1.21  # for its schema, and for the node tests of the standard
  - openmpi=5
  - cuda-nvml-dev  # nvml.h alone; the library comes with the driver
  - doctest=2.5
  # To see that the fused MLP's kernels hold tensor-core instructions
  - cuda-cuobjdump
  - cuda-nvdisasm
  # Linters
  - clang-tools=22
  - clang-format=22
  - clang-22  # the compiler's own headers, which clang-tidy needs
  - shellcheck
  - python=3.12
  - ruff
  - mypy
