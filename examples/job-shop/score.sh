#!/bin/sh
# usage: score.sh SOLUTION.c
# Prints one JSON object. A bad solution gives "valid": false and exit status 0.
set -eu

for solution; do :; done
command -v gcc >/dev/null || { echo "gcc is not installed" >&2; exit 1; }
cd "$TMPDIR"

# The compiler reads whatever the solution includes, so it too runs as the solution's user.
if LC_ALL=C sandbox-run -- timeout 30 gcc -O2 -std=gnu17 "$solution" -o solution -lm >compiler.log 2>&1; then
    exec job-shop-judge --score ./solution
fi
exec job-shop-judge --reject compiler.log
