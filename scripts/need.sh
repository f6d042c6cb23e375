#!/usr/bin/env bash
# Installs each of its arguments that this machine lacks, with apt. Where it cannot, it says what to install.
#
# An argument is THING=PACKAGE, with the Debian package that provides the thing. A thing is a program, a file's absolute
# path, `python:MODULE`, or `lib:FILE` for a library that the C compiler must find.
set -euo pipefail

is_present() {
    case $1 in
        /*) [ -e "$1" ] ;;
        lib:*) [ -f "$(cc -print-file-name="${1#lib:}" 2>/dev/null)" ] ;;
        python:*) "${PYTHON:-python3}" -c "import ${1#python:}" 2>/dev/null ;;
        *) command -v "$1" >/dev/null ;;
    esac
}

describe() {
    case $1 in
        /*) echo "the file $1" ;;
        lib:*) echo "the static library ${1#lib:}" ;;
        python:*) echo "the module ${1#python:} of ${PYTHON:-python3}" ;;
        *) echo "the program $1" ;;
    esac
}

# Sets `missing` to the arguments that are not present.
find_missing() {
    missing=()
    for pair; do is_present "${pair%=*}" || missing+=("$pair"); done
}

# Lists what is missing, followed by its argument, and exits.
fail() {
    {
        echo "error: this machine lacks"
        for pair in "${missing[@]}"; do echo "  $(describe "${pair%=*}") (Debian's package ${pair#*=})"; done
        echo "help: $1"
    } >&2
    exit 1
}

find_missing "$@"
[ ${#missing[@]} != 0 ] || exit 0
packages=("${missing[@]#*=}")
by_hand="install that with your package manager, and run this again"

command -v apt-get >/dev/null || fail "$by_hand"
as_root=()
if [ "$(id -u)" != 0 ]; then
    as_root=(sudo --non-interactive)
    "${as_root[@]}" true 2>/dev/null || fail "run: sudo apt-get install ${packages[*]}"
fi

echo "installing ${packages[*]}" >&2
# One unreachable source fails the update, although the others may have the packages.
"${as_root[@]}" apt-get update -qq || true
"${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
    -o DPkg::Lock::Timeout=300 "${packages[@]}" >/dev/null || fail "apt-get failed, so $by_hand"

find_missing "$@"
[ ${#missing[@]} = 0 ] || fail "the package did not provide it, so $by_hand"
