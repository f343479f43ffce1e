#!/bin/sh
# Usage: seeds.sh VRAMTRACE PYTHON FOLDER
# Records small real traces and snapshots on the simulated GPU, for the fuzzer to start from.
set -eu
vramtrace=$1 python=$2 folder=$3
rm -rf "$folder"
mkdir -p "$folder/trace" "$folder/pickle"

# The smallest cap gives the smallest chunks.
record() {
    VRAMTRACE_MAX_SIZE=256KiB PYTORCH_CUDA_ALLOC_CONF=$2 "$vramtrace" run -o "$folder/trace/$1.bin" \
        --simulate a100-80gb --memory 1GiB --gpus 2 -- \
        "$python" "$(dirname "$0")/seed.py" "$1" "$folder/pickle"
}

record train ""
record streams "expandable_segments:True"
record die "max_split_size_mb:64,roundup_power2_divisions:[1:2,>:4]" 2> /dev/null || [ $? = 1 ]
