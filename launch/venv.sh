#!/usr/bin/env bash
# Makes a virtual environment of the Python in .python-version, the newest for which TensorFlow is built.
# PYTHON may name another interpreter. Usage: launch/venv.sh FOLDER
set -euo pipefail
folder=$1
version=$(<"$(dirname "$0")/../.python-version")

version_of() { "$1" -c 'import sys; print(*sys.version_info[:2], sep=".")' 2>/dev/null; }

find_python() {
  for name in "python$version" python3; do
    if [[ $(version_of "$name") == "$version" ]]; then
      echo "$name"
      return
    fi
  done
  command -v uv >/dev/null || return
  uv python find --system "$version" 2>/dev/null || { uv python install "$version" >&2 && uv python find --system "$version"; }
}

if ! python=${PYTHON:-$(find_python)}; then
  echo "Training needs Python $version, as TensorFlow has no build for a later one, and it was not found." >&2
  echo "Install it, or install uv (https://docs.astral.sh/uv/), which then fetches it. Then run make again." >&2
  exit 1
fi
if [[ ! -f $folder/pyvenv.cfg ]]; then
  "$python" -m venv "$folder"
elif [[ $(version_of "$folder/bin/python") != "$(version_of "$python")" ]]; then
  "$python" -m venv --clear "$folder" # Its packages are built for another Python.
fi
