#!/bin/sh
# usage: score.sh SOLUTION.c
# Prints one JSON object. A bad solution gives "valid": false and exit status 0.
set -eu

for solution; do :; done
command -v gcc >/dev/null || { echo "gcc is not installed" >&2; exit 1; }
cp -- "$solution" "$TMPDIR/solution.c"
cd "$TMPDIR"

# exec, so that no shell is left whose stdout the solution could open through /proc.
if LC_ALL=C timeout 30 gcc -O2 -std=gnu17 solution.c -o solution -lm >compiler.log 2>&1; then
    exec job-shop-judge --score ./solution
fi
exec job-shop-judge --reject compiler.log
