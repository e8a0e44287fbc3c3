#!/usr/bin/env bash
# Installs VS Code's TextMate engine from npm into .cache/. It is kept while its versions stand.
set -euo pipefail
cd "$(dirname "$0")/../../.."

packages="vscode-textmate@9.4.0 vscode-oniguruma@2.0.1"
folder=.cache/textmate

if [ "$(cat "$folder/installed" 2>/dev/null)" != "$packages" ]; then
    if ! command -v npm >/dev/null; then
        echo "Testing the TextMate grammar needs \`node\` and \`npm\` on the PATH." >&2
        exit 1
    fi
    echo "Installing $packages into $folder"
    mkdir -p "$folder"
    # shellcheck disable=SC2086
    npm install --silent --no-audit --no-fund --ignore-scripts --prefix "$folder" $packages
    echo "$packages" >"$folder/installed"
fi
