#!/usr/bin/env bash
# What examples/service runs on.
set -euo pipefail

"${PYTHON:-python3}" -m pip install --quiet --disable-pip-version-check 'fastapi==0.169.*' 'uvicorn==0.58.*'
