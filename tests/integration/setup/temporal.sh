#!/usr/bin/env bash
# Installs Temporal's command line, which holds its development server, into .cache/.
set -euo pipefail
cd "$(dirname "$0")/../../.."

prefix=$PWD/.cache/temporal

if [ ! -f "$prefix/installed" ]; then
    if ! command -v micromamba >/dev/null; then
        echo "The Temporal tests need \`micromamba\` on the PATH, to install the server from conda-forge." >&2
        exit 1
    fi
    echo "Installing Temporal into $prefix"
    rm -rf "$prefix"
    micromamba create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge 'temporalio-cli=1.7'
    touch "$prefix/installed"
fi
