#!/usr/bin/env bash
# Creates build/venv with the pinned Python requirements. Does nothing if it is up to date.
# Usage: python_env.sh [--all], which adds PyTorch and JAX. $PYTHON names the interpreter, 3.11 or later.
set -euo pipefail
cd "$(dirname "$0")/.."
venv=build/venv
lists=bindings/python/requirements
if [[ ${1:-} == --all ]]; then list='all'; else list='test'; fi

wanted=$(cat "$lists"/*.txt)
if [[ -x $venv/bin/python && $(cat "$venv/$list.installed" 2>/dev/null) == "$wanted" ]]; then exit 0; fi

echo "Installing $lists/$list.txt into $venv" >&2
[[ -x $venv/bin/pip && -x $venv/bin/python ]] || "${PYTHON:-python3}" -m venv --clear "$venv"
"$venv/bin/python" -m pip install --quiet --disable-pip-version-check --no-compile -r "$lists/$list.txt" >&2
echo "$wanted" >"$venv/$list.installed"
