#!/bin/bash
# Usage: packages.sh check JOB...     names the packages in packages.txt that these jobs lack
#        packages.sh install JOB...   installs them
set -eu
here=$(dirname "$0")
# shellcheck source=tools/dev/setup/apt.sh
. "$here/apt.sh"

read -ra compiler <<<"${CC:-cc}"
read -ra flags <<<"${CPPFLAGS:-} ${LDFLAGS:-}"

is_present() {
    local kind=$1 name=$2
    case $kind in
    compiler) command -v "${compiler[0]}" ;;
    program) command -v "$name" ;;
    file) test -e "$name" ;;
    header) "${compiler[@]}" "${flags[@]}" -E -xc - <<<"#include <$name>" ;;
    library) "${compiler[@]}" "${flags[@]}" -shared -xc /dev/null -o /dev/null "-l:$name" ;;
    *) return 1 ;;
    esac >/dev/null 2>&1
}

action=$1
shift
missing=()
system="$(uname -m) $(grep -s ^ID= /etc/os-release || true)"
while read -r job package kind name where; do
    if [[ " $* " == *" $job "* && $system == *"$where"* ]] && ! is_present "$kind" "$name"; then
        missing+=("$package")
    fi
done < <(grep '^[a-z]' "$here/packages.txt")

if [ ${#missing[@]} -eq 0 ]; then
    exit 0
elif [ "$action" = install ]; then
    apt_install "${missing[@]}"
else
    name_missing "${missing[@]}"
    exit 1
fi
