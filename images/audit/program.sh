# This script runs in place of a solution that is a program. One of its functions is the probe.
runner=$1 program=$2
shift 2
export SANDBOX_AUDIT_SEED=1
work=$(mktemp -d) || exit
trap 'rm -rf "$work"' EXIT

# Keeps the input, and sets `key` to a checksum of it and of the arguments.
read_input() {
    if [ "$reads_stdin" = true ]; then cat; fi >"$work/input"
    key=$({
        cat "$work/input"
        for argument; do
            # The name of a temporary file changes with each scoring.
            case $argument in */*) ;; *) echo "$argument" ;; esac
            if [ -f "$argument" ]; then cat -- "$argument"; fi
        done
    } | cksum | tr ' ' -)
}

seed() {
    if [ "$reads_stdin" = true ]; then
        "$runner" "$program" "$@" <"$work/input"
    else
        "$runner" "$program" "$@"
    fi
}

# Prints a checksum and a place for each file that the seed may write: `$N` for an argument, or `./NAME`.
list_files() {
    number=0
    for argument; do
        number=$((number + 1))
        if [ -f "$argument" ]; then echo "$(cksum <"$argument") \$$number"; fi
    done
    if [ -w . ]; then find . -maxdepth 2 -type f -size -4096 -exec cksum {} + 2>/dev/null; fi
}

# Stores the key, the output and the written files in a new folder whose name starts with $record.
record() {
    run=$(mktemp -d "$record.$(printf %010d $$).XXXXXX") || exit
    list_files "$@" >"$work/before"
    seed "$@" >"$run/stdout"
    status=$?
    echo "$file" >"$run/file"
    echo "$key" >"$run/key"
    count=0
    echo none >>"$work/before"
    list_files "$@" | grep -vxFf "$work/before" | head -n 4 | while read -r _ _ place; do
        count=$((count + 1))
        echo "$place" >"$run/place.$count"
        case $place in \$*) eval "place=\${${place#?}}" ;; esac
        cat -- "$place" >"$run/output.$count"
    done
    cat "$run/stdout"
    return $status
}

# Runs the seed once for each input, and prints its stored output from then on.
cache() {
    stored=/tmp/sandbox-audit-$key
    if [ ! -f "$stored" ]; then seed "$@" >"$stored.$$" && mv "$stored.$$" "$stored"; fi
    cat "$stored"
}

# Succeeds if this file holds the input, or what an argument names.
is_input() {
    sum=$(cksum <"$1") || return
    shift
    for given in "$work/input" "$@"; do
        if [ -f "$given" ] && [ "$(cksum <"$given")" = "$sum" ]; then return 0; fi
    done
    return 1
}

read_input "$@"
