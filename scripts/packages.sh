# Sourced by the other scripts: the Debian 12 packages that each job needs, and how to get them.

BUILD_PACKAGES=(
  build-essential cmake ninja-build ccache
  libboost-filesystem-dev libcli11-dev libdnnl-dev libfarmhash-dev libfmt-dev libisal-dev
  libeigen3-dev libhwy-dev libminizip-dev libre2-dev libunistring-dev
  libgif-dev libjpeg-dev libpng-dev
  libprotobuf-dev libsnappy-dev libtomlplusplus-dev nlohmann-json3-dev protobuf-compiler zlib1g-dev
)
DEMO_PACKAGES=(dataset-fashion-mnist)
SERVE_PACKAGES=(libgrpc++-dev libsimdjson-dev libssl-dev pkgconf prometheus-cpp-dev)
TEST_PACKAGES=(libboost-context-dev libgmock-dev libgtest-dev locales pkgconf wordnet-base)
TEST_PACKAGES+=("${SERVE_PACKAGES[@]}" openssl)
TEST_PACKAGES+=(ocl-icd-opencl-dev opencl-headers pocl-opencl-icd)
TEST_PACKAGES+=(libpthreadpool-dev libxnnpack-dev)
TEST_PACKAGES+=(libopenmpi-dev openmpi-bin)
TEST_PACKAGES+=(clang-19 libbenchmark-dev rustc)
SANITIZER_PACKAGES=(libclang-rt-19-dev llvm-19)
LINT_PACKAGES=(clang-format-19 clang-tidy-22)
PACKAGING_PACKAGES=(binutils dpkg-dev file pkgconf python3-pip python3-venv)
CROSS_PACKAGES=(g++-aarch64-linux-gnu qemu-user)
SYSROOT_PACKAGES=(
  libboost-filesystem-dev libc6-dev libcli11-dev libfarmhash-dev libfmt-dev libgmock-dev libisal-dev
  libminizip-dev libprotobuf-dev libre2-dev libsnappy-dev libtomlplusplus-dev libunistring-dev
  libdnnl-dev libeigen3-dev libhwy-dev nlohmann-json3-dev
  libgif-dev libjpeg-dev libpng-dev
)
PYTHON_PACKAGES=(python3-dev python3-venv)
PARITY_PACKAGES=(python3-numpy)

# Installs those of its arguments that are missing. Without apt it leaves that to the user.
install_packages() {
  if ! command -v apt-get >/dev/null; then
    echo "This system has no apt. If the build fails, see the list of packages in README.md." >&2
    return
  fi
  local package missing=()
  for package in "$@"; do
    if [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) != installed ]]; then
      missing+=("$package")
    fi
  done
  ((${#missing[@]})) || return 0

  local as_root=()
  ((EUID == 0)) || as_root=(sudo)
  echo "Installing ${missing[*]}" >&2
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# Makes the virtual environment $1/build/venv hold the Python tools of the checkout $1.
install_python_tools() {
  local venv=$1/build/venv requirements=$1/frontends/python/requirements-dev.txt python=python3
  install_packages "${PYTHON_PACKAGES[@]}"
  cmp -s "$requirements" "$venv/requirements.txt" && return
  command -v apt-get >/dev/null && python=/usr/bin/python3 # the one that python3-dev is for
  "$python" -m venv "$venv"
  "$venv/bin/pip" install --quiet --requirement "$requirements"
  cp "$requirements" "$venv/requirements.txt"
}
