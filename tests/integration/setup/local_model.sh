#!/usr/bin/env bash
# Installs llama.cpp and SmolLM2-360M-Instruct into .cache/. Parts that are already there are kept.
set -euo pipefail
cd "$(dirname "$0")/../../.."

source=tests/integration/local_model
llama=$PWD/.cache/llama.cpp
model=.cache/smollm2-360m-instruct.gguf
converter=.cache/gguf-converter
mkdir -p .cache

if [ ! -f "$llama/installed" ]; then
    if ! command -v micromamba >/dev/null; then
        echo "The local model needs \`micromamba\` on the PATH, to install llama.cpp from conda-forge." >&2
        exit 1
    fi
    echo "Installing llama.cpp into $llama"
    rm -rf "$llama"
    micromamba create --quiet --yes --prefix "$llama" --override-channels --channel conda-forge 'llama.cpp=9222=cpu*'
    touch "$llama/installed"
fi

if [ ! -f "$model" ]; then
    echo "Downloading SmolLM2-360M-Instruct (720 MB) and converting it to $model"
    "${PYTHON:-python3}" -m venv "$converter"
    "$converter/bin/python" -m pip install --quiet --disable-pip-version-check -r "$source/requirements.txt"
    # Written under another name first, so that an interrupted conversion is not taken for a model.
    "$converter/bin/python" "$source/to_gguf.py" HuggingFaceTB/SmolLM2-360M-Instruct "$model.part"
    mv "$model.part" "$model"
fi
