# The development environment. ./dev creates it and keeps it up to date.
name: hpsweep
channels:
  - conda-forge
  - nodefaults
dependencies:
  # Without these two pins the solver settles for old builds.
  - libtorch>=2.13=cpu_mkl*
  - openmpi>=5
  # Build
  - ccache
  - cmake
  - gxx_linux-64=14
  - ninja
  # Libraries
  - cli11
  - eigen
  - fmt
  - hdf5
  - libboost-headers
  - libhwloc
  - liblzf
  - nlohmann_json
  - re2
  - tomlplusplus
  - utfcpp
  - zlib
  # Tests
  - cloudpickle
  - gtest
  - h5py
  - hydra-core
  - jsonschema
  - lightning
  - optuna
  - pandas
  - pytest
  - pytorch
  - selenium
  - tensorboard
  - torchvision
  # Linters. Their findings change between major versions.
  - biome=2
  - clang-22 # The headers that clang-tidy needs.
  - clang-tools=22
  - mypy
  - ruff
  - shellcheck
