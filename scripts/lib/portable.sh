# shellcheck shell=bash
# A compiler and libraries for glibc 2.28, under build/portable. Sourced, not run.

# shellcheck source=scripts/lib/build.sh
source "$(dirname "${BASH_SOURCE[0]}")/build.sh"
portable=$root/build/portable
toolchain=$root/scripts/cmake/portable.cmake

# A module that is built with CUDA 12 also runs on the drivers of CUDA 13.
compilers=(gxx_linux-64=12 sysroot_linux-64=2.28 cuda-version=12.4 cuda-nvcc cuda-cudart-dev cuda-driver-dev
  cuda-nvtx-dev libcublas-dev nccl)
# Later builds of ICU need a newer libstdc++ than such a system has.
conda_libraries=(cli11=2 dlpack=1 elfutils icu=70 libboost-headers libcurl=8 libdeflate libjpeg-turbo libpng
  libsndfile nlohmann_json=3 openblas openssl=3 soxr xxhash zlib)
# conda-forge lacks these, or builds them for a newer libstdc++. They are linked statically.
debian_sources=(fmtlib gloo kissfft tomlplusplus)
source_options=(-DFMT_DOC=OFF -DFMT_TEST=OFF -DKISSFFT_STATIC=ON -DKISSFFT_TEST=OFF -DKISSFFT_TOOLS=OFF)

conda_environment() {
  micromamba create --yes --override-channels --channel conda-forge --prefix "$portable/$1" "${@:2}" >&2
}

copy_conda_licences() {
  local folder
  cp -rL "$portable/libraries/share/licenses/." "$portable/licences"
  python3 -c 'import json, sys
for path in sys.argv[1:]:
    print(json.load(open(path))["extracted_package_dir"])' "$portable"/libraries/conda-meta/*.json |
    while read -r folder; do
      [[ ! -d $folder/info/licenses ]] || cp -r "$folder/info/licenses" "$portable/licences/${folder##*/}"
    done
}

# They are Debian 13's. With lists of its own, apt needs neither root nor a change to the system's sources.
download_debian_sources() {
  local apt=(apt-get -qq -o Dir::Etc::SourceList="$PWD/sources.list" -o Dir::Etc::SourceParts=/dev/null
    -o Dir::State::Lists="$PWD/lists" -o Dir::Cache="$PWD")
  mkdir lists
  # shellcheck disable=SC2016 # apt expands this.
  apt-get indextargets --format 'deb-src $(REPO_URI) trixie main' 'Label: Debian' | sort -u >sources.list
  "${apt[@]}" update
  "${apt[@]}" source "${debian_sources[@]}"
}

build_debian_sources() (
  local name
  cd "$portable/sources" || exit
  download_debian_sources
  for name in "${debian_sources[@]}"; do
    cmake -S "$name"-*/ -B "built/$name" -G Ninja --toolchain "$toolchain" --install-prefix "$portable/libraries" \
      -DCMAKE_BUILD_TYPE=Release -DCMAKE_POSITION_INDEPENDENT_CODE=ON -DCMAKE_INSTALL_LIBDIR=lib \
      --no-warn-unused-cli "${source_options[@]}"
    compile "built/$name" install
    cp "$name"-*/debian/copyright "$portable/licences/$name.txt"
  done
) >&2

# The work is done again whenever this file or the toolchain has changed.
prepare_portable_build() {
  local recipe
  recipe=$(cat "${BASH_SOURCE[0]}" "$toolchain")
  [[ ! -f $portable/recipe || $(<"$portable/recipe") != "$recipe" ]] || return 0
  if ! command -v micromamba >/dev/null || [[ -z $(apt-get indextargets 'Label: Debian') ]]; then
    say "The portable packages are built on Debian, and need micromamba on PATH."
    say "For a wheel that suits this system and newer ones, run: pip wheel --no-deps ."
    return 1
  fi
  rm -rf "$portable"
  mkdir -p "$portable/licences" "$portable/sources"
  conda_environment compilers "${compilers[@]}"
  # This compiler would make every binary search the build folder for libraries.
  sed -i 's/%{!static:-rpath [^}]*}//' "$portable"/compilers/lib/gcc/*/*/specs
  # OpenSSL loads code that is named in a file under its prefix, so only root may be able to make that.
  conda_environment libraries --relocate-prefix /opt/stoker "${conda_libraries[@]}"
  sed -i "s|/opt/stoker|$portable/libraries|g" "$portable"/libraries/lib/pkgconfig/*.pc
  copy_conda_licences
  build_debian_sources
  printf '%s\n' "$recipe" >"$portable/recipe"
}
