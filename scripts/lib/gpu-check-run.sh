#!/usr/bin/env bash
# run [--rehearse]
# The hardware tests and benchmarks, in the folder that scripts/gpu-check has built. A rehearsal
# does the same on the simulated device, and so shows only that the folder is complete.
# A missed target fails it too. The folders of tests that fail stay in failed-tests/.
set -euo pipefail
cd "$(dirname "$0")"

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
tar -C "$scratch" -xzf libraries.tar.gz

# Without a toolkit, cuBLAS and NCCL are those that came with PyTorch.
nvidia=$(python3 -c 'import glob, site
print(*(path for top in site.getsitepackages() for path in glob.glob(top + "/nvidia/*/lib")), sep=":")')
export LD_LIBRARY_PATH=$scratch/libraries${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}:/usr/local/cuda/lib64${nvidia:+:$nvidia}
export PYTHONPATH=python PYTHONDONTWRITEBYTECODE=1 PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 STOKER_TEST_PATIENCE=60

device=cuda selection=(-m gpu)
if [[ ${1:-} == --rehearse ]]; then
  device=simulated selection=(-k simulated-1)
fi

# First, so that a machine without a GPU fails here, instead of skipping every test.
timeout 45 build/bin/stoker doctor --device "$device"
status=0
timeout 100 python3 tests/bench/gpu.py "$device" "$scratch" || status=1
if [[ $device == cuda ]]; then
  timeout 300 python3 tests/bench/gpu_training.py "$scratch" || status=1
fi
timeout 600 python3 -m pytest -p xdist --numprocesses=auto --maxprocesses=8 -o cache_dir="$scratch/cache" \
  --basetemp failed-tests --maxfail 5 "${selection[@]}" || status=1
exit "$status"
