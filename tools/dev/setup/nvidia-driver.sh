#!/bin/bash
# Usage: nvidia-driver.sh FOLDER
# Puts NVIDIA's own libcuda.so.1 (200 MB, under NVIDIA's licence) into FOLDER, for the tests that
# need no GPU. Where it cannot, it leaves the reason in FOLDER.missing, and those tests skip.
set -eu
here=$(dirname "$0")
# shellcheck source=tools/dev/setup/apt.sh
. "$here/apt.sh"

VERSION=595.45.04
folder=$(realpath -m "$1")

give_up() {
    echo "$1" >"$folder.missing"
    echo "The tests against NVIDIA's driver will be skipped: $1" >&2
    exit 0
}

[ ! -e "$folder/cuda-compat/libcuda.so.$VERSION" ] || exit 0
if ! command -v micromamba >/dev/null && apt-cache show micromamba >/dev/null 2>&1; then
    (apt_install micromamba) || true
fi
command -v micromamba >/dev/null || give_up "micromamba, which fetches it, is not installed"

echo "Installing NVIDIA's driver library $VERSION into $folder"
rm -rf "$folder" "$folder.missing"
micromamba create -q -y -p "$folder" --override-channels -c conda-forge --no-deps \
    "cuda-compat-impl=$VERSION" ||
    give_up "micromamba could not install cuda-compat-impl $VERSION from conda-forge"
