#!/usr/bin/env bash
# Installs the committed tree in the two ways that users do, and runs a task with each binary outside the checkout.
# Arguments go to `cargo install`; `--debug` is much quicker.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$checkout/target/install}

cargo install --quiet --locked --root "$scratch/from-git" --git "file://$checkout" sandbox "$@"
(cd "$checkout" && cargo package --quiet --locked --no-verify --allow-dirty)
# With the archive's old dates, cargo would take an earlier build for this one.
tar -xzmf "$CARGO_TARGET_DIR"/package/sandbox-*.crate -C "$scratch"
cargo install --quiet --locked --root "$scratch/from-package" --path "$scratch"/sandbox-*/ "$@"

cp -r "$checkout/examples/radar-codes" "$checkout/examples/scripts/radar-codes.json" "$scratch"
cd "$scratch"
mkdir home
cache=${XDG_CACHE_HOME:-$HOME/.cache}
for way in from-git from-package; do
    "$way/bin/sandbox" build radar-codes --base-image sandbox-base:local
    HOME=$scratch/home XDG_CACHE_HOME=$cache "$way/bin/sandbox" run radar-codes --base-image sandbox-base:local \
        --script radar-codes.json --out "run-$way"
done
