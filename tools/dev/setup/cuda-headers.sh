#!/bin/bash
# Usage: cuda-headers.sh find           prints the folder of an installed toolkit's headers
#        cuda-headers.sh fetch FOLDER   the same, or else unpacks NVIDIA's wheel (2 MB) there
set -eu
here=$(dirname "$0")
# shellcheck source=tools/dev/setup/apt.sh
. "$here/apt.sh"

OLDEST_CUDA=12040 # 12.4

is_usable() {
    local version
    version=$(sed -n 's/^#define CUDA_VERSION \([0-9]*\).*/\1/p' "$1/cuda.h" 2>/dev/null) &&
        [ "${version:-0}" -ge $OLDEST_CUDA ]
}

# As with other CUDA builds, CUDA_HOME overrides the search.
find_toolkit() {
    local nvcc homes=("${CUDA_HOME:-}")
    if [ -z "${CUDA_HOME:-}" ]; then
        nvcc=$(command -v nvcc || true)
        homes=(/usr/local/cuda "${nvcc%/bin/nvcc}" /opt/cuda)
    fi
    for home in "${homes[@]}"; do
        is_usable "$home/include" && echo "$home/include" && return
    done
    return 1
}

fetch_wheels() {
    for python in "${VENV:-.venv}/bin/python" python3; do
        if "$python" -m pip --version >/dev/null 2>&1; then
            echo "There is no recent CUDA toolkit: fetching its headers"
            "$python" -m pip download -q --no-deps -d "$1" -r "$here/requirements-headers.txt"
            for wheel in "$1"/*.whl; do
                "$python" -m zipfile -e "$wheel" "$1"
            done
            return
        fi
    done
    echo "There is no CUDA toolkit, and no pip to fetch its headers."
    name_missing python3-pip
    return 1
} >&2

find_toolkit && exit
[ "$1" = fetch ] || exit 1
include=$2/nvidia/cu13/include
is_usable "$include" || fetch_wheels "$2"
realpath "$include"
