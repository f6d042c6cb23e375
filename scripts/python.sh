#!/usr/bin/env bash
# usage: python.sh VERSION FOLDER
# Makes FOLDER/bin/python, a Python of that version with the scientific packages, on which the harness is tested.
set -euo pipefail
version=$1 folder=$2

"$folder/bin/python" -c 'import numpy, scipy, pandas, sympy' 2>/dev/null && exit
rm -rf "$folder"
for python in "python$version" "${PYENV_ROOT:-$HOME/.pyenv}/versions/$version".*/bin/python; do
    if "$python" -m venv "$folder" 2>/dev/null; then
        exec "$folder/bin/python" -m pip install --quiet --disable-pip-version-check numpy scipy pandas sympy
    fi
done
for conda in micromamba mamba conda; do
    if command -v $conda >/dev/null; then
        exec $conda create --quiet --yes --prefix "$PWD/$folder" --channel conda-forge "python=$version" numpy scipy pandas sympy
    fi
done
echo "error: this machine lacks Python $version, and micromamba or conda to install it" >&2
echo "help: install one of those, and run this again" >&2
exit 1
