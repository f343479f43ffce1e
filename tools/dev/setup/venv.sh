#!/bin/bash
# Usage: venv.sh FOLDER JOB...
# Makes a virtual environment with requirements-JOB.txt in it, at the versions in constraints.txt.
# It adds to one that is there, never removes one, and does nothing when all is in place.
set -eu
here=$(dirname "$0")
# shellcheck source=tools/dev/setup/apt.sh
. "$here/apt.sh"

# The pinned PyTorch needs 3.11 or later.
is_recent() {
    "$1" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null
}

find_python() {
    for name in ${PYTHON:-python3 python3.11 python3.12 python3.13 python3.14}; do
        if is_recent "$name" && "$name" -c 'import ensurepip' 2>/dev/null; then
            echo "$name"
            return
        fi
    done
    return 1
}

create() {
    # Ubuntu 22.04's own Python is too old, and a newer one comes as a package beside it.
    find_python >/dev/null || apt_install python3-venv
    find_python >/dev/null || apt_install python3.11-venv || true
    if ! python=$(find_python); then
        echo "vramtrace's demo and tests need Python 3.11 or later. Name one with PYTHON=PATH." >&2
        exit 1
    fi
    "$python" -m venv "$venv"
}

venv=$1
shift
if [ ! -x "$venv/bin/pip" ]; then
    create
elif ! is_recent "$venv/bin/python"; then
    echo "$venv has no working Python 3.11 or later. Remove it, and run this again." >&2
    exit 1
fi

for job in "$@"; do
    requirements=$here/requirements-$job.txt
    wanted=$(cat "$requirements" "$here/constraints.txt" | cksum)
    stamp=$venv/installed-$job
    if [ "$(cat "$stamp" 2>/dev/null)" != "$wanted" ]; then
        echo "Installing $requirements into $venv"
        "$venv/bin/python" -m pip install -r "$requirements" -c "$here/constraints.txt" |
            sed -u '/^Requirement already satisfied/d'
        [ "${PIPESTATUS[0]}" = 0 ] || exit 1
        echo "$wanted" >"$stamp"
    fi
done
