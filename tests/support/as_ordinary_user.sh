#!/usr/bin/env bash
# Runs a program as an ordinary user who may lock 8 MiB. Root keeps one privilege, to read the build folder.
set -euo pipefail
limit=$(ulimit -H -l)
if [[ $limit == unlimited || $limit -gt 8192 ]]; then limit=8192; fi
ulimit -l "$limit"
[[ $EUID == 0 ]] || exec "$@"

POCL_CACHE_DIR=$(mktemp -d)
export POCL_CACHE_DIR
trap 'rm -rf "$POCL_CACHE_DIR"' EXIT
chown 65534 "$POCL_CACHE_DIR"
setpriv --reuid=65534 --regid=65534 --clear-groups --inh-caps=+dac_override --ambient-caps=+dac_override "$@"
