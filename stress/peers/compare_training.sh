#!/bin/sh
# Times an epoch of examples/train against PyTorch, taking turns so that all meet the same noise.
# Usage: [PYTHON=python3] stress/peers/compare_training.sh [DATA_DIR [ROUNDS]]
set -eu
data=${1:-/usr/share/datasets/fashion-mnist}
rounds=${2:-3}
python=${PYTHON:-python3}
peers=$(cd "$(dirname "$0")" && pwd)
export PYTHONDONTWRITEBYTECODE=1

if ! "$python" -c 'import torch' 2>/dev/null; then
	echo "$python cannot import torch: set PYTHON to an interpreter that can" >&2
	exit 1
fi
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
go build -C "$peers/../.." -o "$work/train" ./examples/train

measure() {
	name=$1
	shift
	"$@" >"$work/output"
	awk -v name="$name" '$1 == "seconds_per_epoch" { s = $2 } $1 == "test_accuracy" { print name, s, "s, accuracy", $2 }' "$work/output" |
		tee -a "$work/$name"
}

median() { sort -n -k2 "$work/$1" | awk '{ s[NR] = $2 } END { print (s[int((NR + 1) / 2)] + s[int(NR / 2) + 1]) / 2 }'; }

# Gloo is at its best under batch scheduling, where the system has that.
batch=$(chrt -b 0 true 2>/dev/null && echo "chrt -b 0" || true)
for _ in $(seq "$rounds"); do
	measure troupe "$work/train" -data "$data" -replicas 2 -epochs 5
	measure torch_threads "$python" "$peers/torch_train.py" 1 "$data" 5
	# shellcheck disable=SC2086 # $batch is a command prefix, or nothing
	measure torch_gloo $batch "$python" "$peers/torch_train.py" 2 "$data" 5
done
awk -v troupe="$(median troupe)" -v threads="$(median torch_threads)" -v gloo="$(median torch_gloo)" 'BEGIN {
	printf "median seconds per epoch: Troupe %.3f, PyTorch with 2 threads %.3f, with 2 Gloo ranks %.3f\n", troupe, threads, gloo
	printf "Troupe takes %.2f of the first and %.2f of the second\n", troupe / threads, troupe / gloo
}'
