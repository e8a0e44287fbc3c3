"""What a user installs holds all four packages, with the grammar and the sandbox's scripts."""

import site
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PACKAGES = ("pacc", "pacc_grammar", "pacc_runtime", "pacc_tools")
PLAN = """
step product = multiply(a: 6, b: 7)
step powers = [1, 2].map(n => product ** n)
output t"{% for power in powers %}<{{ power }}>{% endfor %}"
"""


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def wheel(folder):
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, ROOT, cwd=folder)
    (built,) = folder.glob("*.whl")
    return built


def last_commit(folder):
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("source", [wheel, last_commit])
def test_an_installed_pacc_runs_a_plan_from_another_folder(source, tmp_path):
    environment, work = tmp_path / "environment", tmp_path / "work"
    venv.create(environment, symlinks=True)
    python = environment / "bin/python"
    run(
        sys.executable,
        "-m",
        "pip",
        "--python",
        python,
        "install",
        "--no-deps",
        source(tmp_path),
        cwd=tmp_path,
    )

    # It borrows our dependencies. Python reads no .pth file in a folder added so, which keeps the checkout out.
    installed = Path(sysconfig.get_path("purelib", "venv", {"base": environment}))
    (installed / "dependencies.pth").write_text("\n".join(site.getsitepackages()))
    work.mkdir()
    for package in PACKAGES:
        location = run(python, "-c", f"import {package}; print({package}.__file__)", cwd=work)
        assert Path(location.strip()).is_relative_to(installed)

    (work / "powers.plan").write_text(PLAN)
    assert run(environment / "bin/pacc", "run", "powers.plan", cwd=work) == "<42><1764>\n"
