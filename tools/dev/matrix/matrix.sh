#!/bin/bash
# Usage: matrix.sh VENV FOLDER "VERSION..." PYTEST_ARGUMENT...
# Runs pytest on each PyTorch version. The environments, of about 6 GB each, stay in FOLDER.
set -u
venv=$1 folder=$2 versions=$3
shift 3

packages_for() {
    case $1 in
    newest) echo --upgrade torch transformers ;;
    # Later releases of transformers refuse so old a PyTorch.
    2.4) echo "torch==$1.* transformers<5" ;;
    *) echo "torch==$1.* transformers" ;;
    esac
}

check_version() {
    local environment=$folder/$1 packages
    read -ra packages <<<"$(packages_for "$1")"
    shift
    "$venv/bin/uv" venv -q --allow-existing --python "$venv/bin/python" "$environment" &&
        "$venv/bin/uv" pip install -q --python "$environment/bin/python" pytest "${packages[@]}" &&
        "$environment/bin/python" -c 'import torch; print("PyTorch", torch.__version__)' &&
        "$environment/bin/python" -m pytest -q "$@"
}

status=0 summary=
for version in $versions; do
    if check_version "$version" "$@"; then
        summary+="PyTorch $version: passed"$'\n'
    else
        summary+="PyTorch $version: FAILED"$'\n'
        status=1
    fi
done
printf '\n%s' "$summary"
exit $status
