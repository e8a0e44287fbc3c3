#!/usr/bin/env bash
# Installs the agent frameworks that pacc is tested with, into an environment of their own in .cache/.
# pacc itself is left out, since several checkouts may share a .cache: scripts find it on PYTHONPATH.
set -euo pipefail
cd "$(dirname "$0")/../../.."

pins=tests/integration/setup/frameworks.txt
frameworks=.cache/frameworks
python=${PYTHON:-python3}

if ! cmp -s "$pins" "$frameworks/installed"; then
    echo "Installing pydantic-ai, FastMCP, LangChain, the OpenAI Agents SDK and Conductor's SDK into $frameworks" >&2
    "$python" -m venv --clear --without-pip "$frameworks"
    "$python" -m pip install --quiet --disable-pip-version-check --target "$frameworks/uv" 'uv==0.13.*'
    "$frameworks/uv/bin/uv" pip install --quiet --system-certs --python "$frameworks" -r "$pins"
    cp "$pins" "$frameworks/installed"
fi
