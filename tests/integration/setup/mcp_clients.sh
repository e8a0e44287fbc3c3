#!/usr/bin/env bash
# Installs the TypeScript MCP clients from npm into .cache/. They are kept while their versions stand.
set -euo pipefail
cd "$(dirname "$0")/../../.."

# The first is from before the protocol of 2026-07-28.
packages="@modelcontextprotocol/sdk@1.32.3 @modelcontextprotocol/client@2.6.0"
clients=$PWD/.cache/mcp-clients

if [ "$(cat "$clients/installed" 2>/dev/null)" = "$packages" ]; then
    exit
fi
if ! command -v npm >/dev/null; then
    echo "The tests of \`pacc serve\` need Node.js 20 or newer, with \`npm\` on the PATH." >&2
    exit 1
fi
echo "Installing the TypeScript MCP clients into $clients"
rm -rf "$clients"
mkdir -p "$clients"
# shellcheck disable=SC2086
npm install --prefix "$clients" --loglevel error --no-package-lock --no-audit --no-fund --ignore-scripts $packages
echo "$packages" >"$clients/installed"
