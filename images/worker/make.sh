#!/usr/bin/env bash
# Makes sandbox-worker:local. Usage: make.sh BINARY [BASE IMAGE]
set -euo pipefail
context=$(mktemp -d)
trap 'rm -rf "$context"' EXIT
cp "$1" "$context/sandbox"
cp "$(dirname "$0")/Dockerfile" "$context"
docker build ${2:+--build-arg "BASE=$2"} --tag sandbox-worker:local "$context"
docker run --rm --network none sandbox-worker:local sandbox --version
