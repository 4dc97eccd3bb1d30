#!/usr/bin/env bash
# A first run on a GPU, from this checkout, with no network and in under eight minutes: the
# device's facts, `clconv check`, the benchmark layers and a whole U-Net beside PyTorch, the
# driver's report on the layers' kernels, and tuning with the time left.
#
#   benchmarks/gpu.sh [RESULTS_FOLDER [LAYER ...]]
#
#   WHEELS         a folder with wheels of whichever packages clconv needs and the machine
#                  lacks. PyTorch is timed if the interpreter has it.
#   PYTHON         the interpreter (python3)
#   TIME_LIMIT     in seconds (460)
#   STEPS          those that share the time (check bench network kernels tune)
#   BATCH_FACTOR   multiplies each layer's batch (16)
#   PEER           PyTorch's device (cuda); "cpu" rehearses without a GPU
#   CLCONV_TUNING  the tuning file (tuning.json in the results folder)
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
known="check bench network kernels tune"
steps=${STEPS:-$known}
for name in $steps; do
  if [[ " $known " != *" $name "* ]]; then
    echo "STEPS has '$name', but the steps are: $known" >&2
    exit 2
  fi
done
failed=()
mkdir -p "$results" || exit 1
export PYTHONPATH=$root${PYTHONPATH:+:$PYTHONPATH} PYTHONUNBUFFERED=1
export CLCONV_TUNING=${CLCONV_TUNING:-$results/tuning.json}
unset CLCONV_TF32 CLCONV_AUTOTUNE

is_wanted() { [[ " $steps " == *" $1 "* ]]; }
left() { echo $((limit - SECONDS)); }

# step NAME SECONDS COMMAND...
step() {
  local name=$1 seconds=$(($2 < $(left) ? $2 : $(left)))
  # Installing counts among the machine's facts, and the network among the benchmark's rows.
  local file=${name/install/devices}
  local log=$results/${file/network/bench}.log
  echo "== $name, at ${SECONDS}s"
  if ((seconds < 1)) || ! timeout -k 5 "$seconds" "${@:3}" 2>&1 | tee -a "$log"; then
    failed+=("$name")
  fi
}

for name in nvidia-smi devices $steps; do rm -f "$results/$name.log"; done
if is_wanted bench; then rm -f "$results/bench.jsonl"; fi
if [[ -n ${WHEELS:-} ]]; then
  packages=$(mktemp -d)
  trap 'rm -rf "$packages"' EXIT
  step install 60 "$python" "$root/benchmarks/install_missing.py" "$WHEELS" "$packages"
  PYTHONPATH=$PYTHONPATH:$packages
fi

if command -v nvidia-smi >/dev/null; then step nvidia-smi 15 nvidia-smi -q; fi
step devices 30 "$python" -m clconv devices
if is_wanted check; then step check $((limit / 4)) "$python" -m clconv check; fi

# Each of these stops by itself; the margin lets it finish the row that it is on.
margin=25
row_seconds=$((30 + limit / 16))
rows=(--row-seconds "$row_seconds" --batch-factor "$factor")
beside=(--json "$results/bench.jsonl" --peer "${PEER:-cuda}")

# share NAME: its part of the time that is left to it and the later steps.
share() {
  local own=0 all=0 entry
  for entry in bench:8 network:4 kernels:1 tune:4; do
    if [[ ${entry%:*} == "$1" ]]; then own=${entry#*:}; fi
    if ((own)) && is_wanted "${entry%:*}"; then all=$((all + ${entry#*:})); fi
  done
  echo $((($(left) - margin) * own / all))
}

# timed_step NAME SECONDS_PAST_ITS_SHARE ARGUMENT...
timed_step() {
  is_wanted "$1" || return 0
  local seconds
  seconds=$(share "$1")
  if ((seconds < 1)); then
    echo "== no time is left for $1"
  else
    step "$1" $((seconds + $2)) "$python" "$root/benchmarks/gpu_$1.py" "${@:3}" --seconds "$seconds"
  fi
}

timed_step bench $((row_seconds + 5)) "${layers[@]}" "${rows[@]}" "${beside[@]}"
timed_step network $((row_seconds + 5)) "${rows[@]}" "${beside[@]}"
timed_step kernels "$margin" "${layers[@]}" --batch-factor "$factor"
timed_step tune "$margin" "${layers[@]}" --batch-factor "$factor"
rm -f "$results/tuning.json.lock"

echo "== done in ${SECONDS}s; the results are in $results; failed steps: ${failed[*]:-none}"
((${#failed[@]} == 0))
