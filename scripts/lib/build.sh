# shellcheck shell=bash
# Building, and Python environments under build/. Sourced, not run.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
# shellcheck source=scripts/lib/packages.sh
source "$root/scripts/lib/packages.sh"

# configure PRESET PURPOSES [CMAKE_OPTION ...]; quiet unless it fails.
configure() {
  local preset=$1 purposes=$2 output
  shift 2
  if ! output=$(cmake -S "$root" --preset "$preset" "$@" 2>&1); then
    say "$output"
    list_requirements "$purposes"
    return 1
  fi
}

# compile FOLDER [TARGET]
compile() { cmake --build "$1" --parallel "$(nproc)" --target "${2:-all}" >&2; }

# install_torch_for_cpu FOLDER REQUIREMENTS: where it fails, PyPI's build, several times as large,
# is installed with the rest. Someone who has set an index of their own keeps to that.
install_torch_for_cpu() {
  local torch pip=("$1/bin/python" -m pip)
  mapfile -t torch < <(grep -E '^torch(vision|audio)?==' <<<"$2")
  if [[ ${#torch[@]} == 0 || -e /dev/nvidiactl || $("${pip[@]}" config list) == *index-url* ]]; then
    return 0
  fi
  "${pip[@]}" install --quiet --no-deps --retries 0 --timeout 10 "${torch[@]}" \
    --index-url https://download.pytorch.org/whl/cpu >/dev/null 2>&1 || true
}

# python_environment NAME: makes build/venv/NAME hold the dependency group NAME of pyproject.toml.
# PYTHON may name its interpreter. If two scripts ask for it at once, the second waits for the
# first and finds it installed.
python_environment() {
  mkdir -p "$root/build/venv"
  {
    flock 9
    install_group "$1"
  } 9>"$root/build/venv/$1.lock"
}

install_group() {
  local folder=$root/build/venv/$1 wanted
  wanted=$(python3 -c 'import sys, tomllib
print(*tomllib.load(open(sys.argv[1], "rb"))["dependency-groups"][sys.argv[2]], sep="\n")' \
    "$root/pyproject.toml" "$1")
  if [[ -x $folder/bin/python && -f $folder/installed.txt && $(<"$folder/installed.txt") == "$wanted" ]]; then
    return 0
  fi
  say "Installing into $folder: ${wanted//$'\n'/ }"
  "${PYTHON:-python3}" -m venv --clear "$folder"
  install_torch_for_cpu "$folder" "$wanted"
  "$folder/bin/python" -m pip install --quiet --requirement <(printf '%s\n' "$wanted") >&2
  printf '%s\n' "$wanted" >"$folder/installed.txt"
}
