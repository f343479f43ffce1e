#!/bin/bash
# Usage: demo.sh BUILD PYTHON
# Trains an example under the tracer and prints its report.
set -eu
build=$1 python=$2

show_and_run() {
    echo "\$ $*"
    "$@"
}

# PyTorch is the judge: a GPU whose driver is too old for it is of no use here.
gpu=()
if ! "$python" -W ignore -c 'import sys, torch; sys.exit(not torch.cuda.is_available())'; then
    echo "PyTorch finds no GPU here, so the demo runs on a simulated one."
    gpu=(--simulate a100-80gb)
fi
show_and_run "$build/vramtrace" run "${gpu[@]}" -o trace.bin -- "$python" examples/train_gpt2.py
echo
show_and_run "$build/vramtrace-report" trace.bin
