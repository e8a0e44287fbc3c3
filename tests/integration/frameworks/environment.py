"""Runs scripts where `setup/frameworks.sh` has installed the agent frameworks, with this checkout's pacc."""

import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[3]
PYTHON = ROOT / ".cache/frameworks/bin/python"
IMPORTED = (".", "grammar", "runtime", "stdlib_tools", "tests", "benchmarks")
NOTHING_PHONES_HOME = {
    "FASTMCP_CHECK_FOR_UPDATES": "off",
    "LANGSMITH_TRACING": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "OTEL_SDK_DISABLED": "true",
}


def run_script(*arguments, cwd=None, timeout=120):
    """What `python ARGUMENTS` printed there. The test fails unless it ended well."""
    assert PYTHON.exists(), "The frameworks are missing. Run tests/integration/setup/frameworks.sh."
    paths = {"PYTHONPATH": os.pathsep.join(str(ROOT / folder) for folder in IMPORTED)}
    done = subprocess.run(
        [PYTHON, *map(str, arguments)],
        env=os.environ | NOTHING_PHONES_HOME | paths,
        cwd=cwd,
        timeout=timeout,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
