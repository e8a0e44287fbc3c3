#!/usr/bin/env bash
# Installs two of the reference MCP servers from npm into .cache/. They are kept while their version stands.
set -euo pipefail
cd "$(dirname "$0")/../../.."

version=2026.8.31
servers=$PWD/.cache/mcp-servers

if [ "$(cat "$servers/installed" 2>/dev/null)" = "$version" ]; then
    exit
fi
if ! command -v npm >/dev/null; then
    echo "The MCP tests need Node.js 18 or newer, with \`npm\` on the PATH." >&2
    exit 1
fi
echo "Installing the reference MCP servers into $servers"
rm -rf "$servers"
mkdir -p "$servers"
npm install --prefix "$servers" --loglevel error --no-package-lock --no-audit --no-fund --ignore-scripts \
    "@modelcontextprotocol/server-filesystem@$version" "@modelcontextprotocol/server-everything@$version"
echo "$version" >"$servers/installed"
