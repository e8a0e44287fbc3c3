#!/usr/bin/env bash
# What looks at reports, graphs and the live view: Chromium, Graphviz, Mermaid and a terminal emulator.
set -euo pipefail
cd "$(dirname "$0")/../../.."

mermaid_version=13.0.0
mermaid=$PWD/.cache/mermaid

missing=()
command -v "${CHROMIUM:-chromium}" >/dev/null || missing+=(chromium fonts-dejavu-core)
command -v dot >/dev/null || missing+=(graphviz)
if [ "${#missing[@]}" -gt 0 ]; then
    if [ "$(id -u)" != 0 ] || ! command -v apt-get >/dev/null; then
        echo "The tests of views need: ${missing[*]}. Install them. CHROMIUM can name a Chrome that you have." >&2
        exit 1
    fi
    echo "Installing ${missing[*]}"
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends "${missing[@]}" >/dev/null
fi

# Playwright drives that browser, and downloads none of its own.
"${PYTHON:-python3}" -m pip install --quiet --disable-pip-version-check 'playwright==1.66.*' 'pyte==0.8.*'

if [ "$(cat "$mermaid/installed" 2>/dev/null)" != "$mermaid_version" ]; then
    if ! command -v npm >/dev/null; then
        echo "The test of Mermaid graphs needs \`npm\` on the PATH." >&2
        exit 1
    fi
    echo "Installing Mermaid into $mermaid"
    rm -rf "$mermaid"
    mkdir -p "$mermaid"
    npm install --prefix "$mermaid" --loglevel error --no-package-lock --no-audit --no-fund --ignore-scripts \
        "mermaid@$mermaid_version"
    echo "$mermaid_version" >"$mermaid/installed"
fi
