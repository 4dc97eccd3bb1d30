#!/usr/bin/env bash
# A first run on a GPU, from this checkout, with no network and in under eight minutes: the
# device's facts, `clconv check`, the benchmark layers beside cuDNN, and tuning with the time left.
#
#   benchmarks/gpu.sh [RESULTS_FOLDER [LAYER ...]]
#
#   WHEELS        a folder with wheels of pyopencl, numpy, mako and what they need, if those are
#                 not installed. cuDNN is timed through the interpreter's PyTorch, if it has one.
#   PYTHON        the interpreter (python3)
#   TIME_LIMIT    in seconds (460)
#   BATCH_FACTOR  multiplies each layer's batch (16)
#   PEER          PyTorch's device (cuda); "cpu" rehearses without a GPU
#
# Each step writes its results as it goes. A step that fails does not stop the later ones, but
# makes the exit status 1.
set -uo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
results=${1:-gpu-results}
layers=("${@:2}")
python=${PYTHON:-python3}
limit=${TIME_LIMIT:-460}
factor=${BATCH_FACTOR:-16}
failed=()
mkdir -p "$results" || exit 1
export PYTHONPATH=$root${PYTHONPATH:+:$PYTHONPATH} PYTHONUNBUFFERED=1

left() { echo $((limit - SECONDS)); }

# step NAME SECONDS COMMAND...
step() {
  local name=$1 seconds=$(($2 < $(left) ? $2 : $(left)))
  echo "== $name, at ${SECONDS}s"
  if ((seconds < 1)) || ! timeout -k 5 "$seconds" "${@:3}" 2>&1 | tee "$results/$name.log"; then
    failed+=("$name")
  fi
}

if [[ -n ${WHEELS:-} ]]; then
  packages=$(mktemp -d)
  trap 'rm -rf "$packages"' EXIT
  step install 60 "$python" -m pip install --quiet --no-index --find-links "$WHEELS" \
    --target "$packages" pyopencl numpy mako
  PYTHONPATH=$PYTHONPATH:$packages
fi

if command -v nvidia-smi >/dev/null; then step nvidia-smi 15 nvidia-smi -q; fi
step devices 30 "$python" -m clconv devices
step check $((limit / 4)) "$python" -m clconv check

# Each of these stops by itself; the margin lets it finish the row that it is on.
margin=25
share=$(($(left) * 3 / 4))
step bench $((share + margin)) "$python" "$root/benchmarks/gpu_bench.py" "${layers[@]}" \
  --json "$results/bench.jsonl" --seconds "$share" --batch-factor "$factor" --peer "${PEER:-cuda}"
if (($(left) > margin + 5)); then
  step tune "$(left)" "$python" -m clconv tune ${layers[0]:+--layers "${layers[@]}"} \
    --seconds $(($(left) - margin)) --batch-factor "$factor"
else
  echo "== no time is left to tune"
fi

echo "== done in ${SECONDS}s; the results are in $results; failed steps: ${failed[*]:-none}"
((${#failed[@]} == 0))
