# The pinned toolchain that `make` installs under .toolchain/.
# CUDA 12.9 covers sm_70 to sm_120 and drivers from 525; the 2.28 sysroot lets one build run in old images.
name: gpuvet
channels:
  - conda-forge
dependencies:
  - gxx_linux-64=13.4
  - sysroot_linux-64=2.28
  - cuda-version=12.9
  - cuda-nvcc
  - cuda-nvml-dev
  - cuda-driver-dev
  - cuda-cuobjdump
  - nccl=2.32
  - rdma-core=65  # only its headers: the node's own libibverbs is loaded at run time
  - cmake=4.4
  - ninja=1.13
  - gtest=1.17
  - gmock=1.17
  - benchmark=1.9
  - cli11=2.7
  - nlohmann_json=3.12
  - fmt=12.2
  - pugixml=1.15
  - tomlplusplus=3.3
  - simdjson=4.6
  - yaml-cpp=0.8
  - zlib=1.3
  - re2=2023.03.02  # later ones need dozens of Abseil's libraries, which every helper process would load
  - apptainer=1.4.5
  # For tests and linters.
  - check-jsonschema=0.35
  - libxml2
  - junitparser=4.0
  - actionlint=1.7
  - jq
  - pip
  - clang-format=22
  - clang-tools=22
  - clang-22  # for the built-in headers that clang-tidy needs
  - shellcheck=0.11
  - ruff=0.16
  - mypy=2.3
