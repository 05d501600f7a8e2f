# All that the build needs, from conda-forge. docs/installing.md has the commands.
name: opdock
channels:
  - conda-forge
  - nodefaults
dependencies:
  - c-compiler
  - cxx-compiler
  - cmake >=3.25
  - ninja
  - cli11
  - eigen
  - fmt >=9,<11  # later ones move format and join to other headers
  - giflib
  - isa-l
  - libboost-devel
  - libhwy
  - libjpeg-turbo
  - libpng
  - libprotobuf
  - libunistring
  - minizip
  - nlohmann_json
  - onednn
  - re2
  - snappy
  - tomlplusplus
  - zlib
