# shellcheck shell=bash
# Installing system packages, or telling the user which to install.

name_missing() {
    echo "vramtrace needs system packages that are missing here. On Debian or Ubuntu:"
    echo "    sudo apt-get install $*"
} >&2

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

apt_install() {
    if ! command -v apt-get >/dev/null || ! as_root true 2>/dev/null; then
        name_missing "$@"
        return 1
    fi
    echo "Installing $*"
    # One unreachable source fails the update, though the others may have all that we need.
    as_root apt-get update -qq || true
    as_root env DEBIAN_FRONTEND=noninteractive \
        apt-get install -qq -y --no-install-recommends --no-remove \
        -o DPkg::Lock::Timeout=300 "$@" </dev/null
}
