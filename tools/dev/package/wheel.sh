#!/bin/bash
# Usage: wheel.sh BUILD PYTHON DESTINATION
# Builds a wheel for glibc 2.28 and later, and has auditwheel confirm that it is one.
set -euo pipefail
build=$1 python=$2 destination=$3
machine=$(uname -m)
platform=manylinux_2_28_$machine

fetch_sysroot() {
    local conda
    if ! conda=$(command -v micromamba || command -v mamba || command -v conda); then
        echo "The wheel is linked against conda-forge's glibc 2.28: install micromamba or conda," \
            "or set SYSROOT to a tree that holds that glibc." >&2
        exit 1
    fi
    "$conda" create -q -y -p "$1" --override-channels -c conda-forge \
        "sysroot_linux-${machine/x86_64/64}=2.28"
}

if [ -z "${SYSROOT:-}" ]; then
    environment=$(realpath -m "$build/glibc-2.28")
    SYSROOT=$environment/$machine-conda-linux-gnu/sysroot
    [ -d "$SYSROOT" ] || fetch_sysroot "$environment"
fi

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# The C library comes from the sysroot. All else is headers and static archives, found after it.
CC="${CC:-cc} --sysroot=$SYSROOT -B$SYSROOT/usr/lib64" \
    CPPFLAGS="-idirafter /usr/include -idirafter /usr/include/$machine-linux-gnu" \
    LDFLAGS="-L$SYSROOT/usr/lib64 -L$SYSROOT/lib64 -L/usr/lib/$machine-linux-gnu" \
    WHEEL_PLATFORM=$platform "$python" -m pip wheel -q --no-deps -w "$scratch" .

wheel=$(echo "$scratch"/*.whl)
verdict=$("$python" -m auditwheel show "$wheel" | tr '\n' ' ')
pattern='platform +tag: +"manylinux_2_([0-9]+)_'
if ! [[ $verdict =~ $pattern ]] || [ "${BASH_REMATCH[1]}" -gt 28 ]; then
    echo "The wheel is not fit for $platform. auditwheel says: $verdict" >&2
    exit 1
fi
install -D -m 644 -t "$destination" "$wheel"
echo "$destination/${wheel##*/}"
