# shellcheck shell=bash
# What Stoker needs from the system, and installing what is missing of it. Sourced, not run.

say() { printf '%s\n' "$*" >&2; }

# One row a package: what it is needed for, its name in Debian and Ubuntu, and what it is.
package_table() {
  cat <<'TABLE'
build g++                    a C++20 compiler (GCC 12 or later), and one for C
build cmake                  CMake 3.22 or later
build ninja-build            Ninja
build make                   make, only for the plugins that `stoker new` starts
build ccache                 ccache, only so that a wheel is built sooner
build pkgconf                pkg-config
build libboost-dev           Boost's headers, 1.74 or later
build libtomlplusplus-dev    toml++ 3.3 or later
build nlohmann-json3-dev     nlohmann/json 3.10 or later
build libcli11-dev           CLI11 2.1 or later
build libfmt-dev             fmt 8 or later
build libdlpack-dev          DLPack's header
build libxxhash-dev          xxHash 0.8 or later
build libdeflate-dev         libdeflate
build zlib1g-dev             zlib
build libicu-dev             ICU
build libcurl4-openssl-dev   libcurl 7.66 or later
build libssl-dev             OpenSSL's libcrypto
build libdw-dev              elfutils' libdw
build libopenblas-dev        OpenBLAS
build libgloo-dev            Gloo
build libjpeg-dev            libjpeg-turbo, only for images
build libpng-dev             libpng
build libsndfile1-dev        libsndfile, only for audio
build libsoxr-dev            the SoX resampler, only for audio
build libkissfft-dev         KISS FFT, only for log_mel
build libjs-dygraphs         dygraphs 2, only for `stoker report`
data  dataset-fashion-mnist  Fashion-MNIST's four .gz files, in the folder that FASHION_MNIST names
test  catch2                 Catch2, version 3, or 2 with its library Catch2WithMain
test  librapidcheck-dev      RapidCheck
test  python3-venv           Python 3.11 or later, with venv
test  python3-dev            Python's headers, only for the GPU test of torch.compile
python python3-venv          Python 3.11 or later, with venv
test  git                    git
test  util-linux             unshare, nsenter, prlimit, setpriv, setsid and taskset
test  openssl                the openssl program
test  gdb                    gdb
test  mount                  mount
test  openmpi-bin            Open MPI's mpirun
test  iproute2               ip and ss
test  clang                  Clang 14 or later
test  libc++-dev             its C++ library
test  libc++abi-dev          and that one's runtime
test  chromium               Chromium
test  xxhash                 xxhsum
test  zsh                    zsh
test  fish                   fish
lint  clang-format           clang-format (CI's is version 14)
lint  clang-tidy-22          clang-tidy 22, the first to skip system headers, and so three times as fast
lint  shellcheck             ShellCheck
package dpkg-dev             dpkg-source
bench ffmpeg                 FFmpeg, whose libraries SPDL needs
fuzz  clang                  Clang 14 or later
fuzz  libclang-rt-dev        Clang's libFuzzer and sanitizers
TABLE
}

# The table's rows for these purposes.
packages_for() {
  local purpose package description
  package_table | while read -r purpose package description; do
    if [[ " $* " == *" $purpose "* ]]; then
      printf '%s %s\n' "$package" "$description"
    fi
  done
}

has_apt() { command -v apt-get >/dev/null && command -v dpkg-query >/dev/null; }

list_requirements() {
  local package description
  say "Stoker needs these, with their development files; install them with this system's tools:"
  packages_for "$@" | while read -r package description; do
    say "  $description (in Debian: $package)"
  done
}

# Installs what is missing for these purposes. Without apt it does nothing: the build then finds
# out what is missing, and calls list_requirements.
install_packages() {
  has_apt || return 0
  local package missing=() as_root=()
  while read -r package _; do
    if ! dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null | grep -qx installed; then
      missing+=("$package")
    fi
  done < <(packages_for "$@")
  ((${#missing[@]} > 0)) || return 0

  say "Installing: ${missing[*]}"
  if [[ $(id -u) != 0 ]]; then
    if ! command -v sudo >/dev/null; then
      say "That needs root, and there is no sudo. Have an administrator run:"
      say "  apt-get install ${missing[*]}"
      return 1
    fi
    as_root=(sudo)
  fi
  local apt=("${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -q -o DPkg::Lock::Timeout=300)
  # One unreachable source fails the update, although the packages may well be available.
  "${apt[@]}" update >&2 || true
  if ! "${apt[@]}" install -y --no-install-recommends "${missing[@]}" >&2; then
    say "That failed. The packages are in Debian 12 and later, and in Ubuntu 24.04 and later (universe)."
    list_requirements "$@"
    return 1
  fi
}
