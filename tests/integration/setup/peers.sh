#!/usr/bin/env bash
# Installs the engines that the benchmarks compare pacc with, into an environment of their own in .cache/.
set -euo pipefail
cd "$(dirname "$0")/../../.."

pins=benchmarks/speed/peers.txt
peers=.cache/bench/peers

if ! cmp -s "$pins" "$peers/installed"; then
    echo "Installing LangGraph, dask, pydantic-graph, DBOS and Monty into $peers" >&2
    "${PYTHON:-python3}" -m venv --clear "$peers"
    "$peers/bin/python" -m pip install --quiet --disable-pip-version-check -r "$pins"
    cp "$pins" "$peers/installed"
fi
