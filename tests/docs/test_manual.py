"""The README, the tutorial and the Conductor page do what they say, and the manual's links lead somewhere."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import pacc
from pacc.testing import ScriptedModel
from released.stored import load

ROOT = Path(__file__).parents[2]
PAGES = [
    ROOT / "README.md",
    *ROOT.glob("docs/*.md"),
    *ROOT.glob("spec/*.md"),
    *ROOT.glob("examples/**/README.md"),
]
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
MODULE = re.compile(r"(?<![\w./-])(pacc(?:_runtime|_tools)?)(?:[./](\w+))(?:[./](\w+))?")
# Users copy the prompts. The module of the model's types stays importable, but `pacc` has its names.
PUBLIC = {*load("names.json"), "pacc.agent.prompts"} - {"pacc_runtime.models.protocol"} | {"pacc.conductor"}


def follow(page, folder):
    """Save each block under the file name last mentioned, and run each command. In output, `...` is anything."""
    text, commands = page.read_text(encoding="utf-8"), 0
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    for block in BLOCK.finditer(text):
        if block[1] in ("python", "plan") and (
            names := re.findall(r"`(\w+\.(?:py|plan))`", text[: block.start()])
        ):
            (folder / names[-1]).write_text(block[2], encoding="utf-8")
        if block[1] == "console":
            for command, expected in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", block[2], re.MULTILINE):
                streams = {
                    "stdin": subprocess.DEVNULL,
                    "stdout": subprocess.PIPE,
                    "stderr": subprocess.STDOUT,
                }
                done = subprocess.run(command, shell=True, cwd=folder, env=environment, text=True, **streams)
                pattern = ".*".join(re.escape(part.strip("\n")) for part in expected.split("..."))
                assert re.fullmatch(pattern, done.stdout.strip("\n"), re.DOTALL), (
                    f"$ {command}\n{done.stdout}"
                )
                assert "Traceback" not in done.stdout
                commands += 1
    return commands


def test_the_tutorial(tmp_path):
    assert follow(ROOT / "docs/tutorial.md", tmp_path) == 12
    assert "receipt-8" in (tmp_path / "demo.html").read_text(encoding="utf-8")


def test_the_readmes_plan(tmp_path):
    plan = next(
        code
        for kind, code in BLOCK.findall((ROOT / "README.md").read_text(encoding="utf-8"))
        if kind == "plan"
    )
    (tmp_path / "inbox").mkdir()
    (tmp_path / "inbox/1.txt").write_text("I was charged twice.")
    model = ScriptedModel([{"team": "billing", "summary": "A double charge."}])
    result = pacc.run(plan, model=model, workdir=tmp_path)
    assert (result.status, result.warnings) == ("completed", ())
    assert (tmp_path / "billing.md").read_text() == "- A double charge.\n"


def test_the_conductor_program(capsys):
    exec(BLOCK.search((ROOT / "docs/conductor.md").read_text(encoding="utf-8"))[2], {})
    assert capsys.readouterr().out.startswith("3 tins of tea are left.")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    prose = re.sub(r"`[^`\n]*`", "", BLOCK.sub("", page.read_text(encoding="utf-8")))
    for target in re.findall(r"\]\((?!https?:)([^)]+)\)", prose):
        path, _, anchor = target.partition("#")
        linked = page.parent / path if path else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            ], target


def private_modules(text):
    """Those that the text names, with dots or as a path. A telemetry name, such as `pacc.run.id`, is no module."""
    folders = {
        "pacc": "pacc",
        "pacc_runtime": "runtime/pacc_runtime",
        "pacc_tools": "stdlib_tools/pacc_tools",
    }
    found = []
    for package, *parts in MODULE.findall(re.sub(r"\b(runtime|stdlib_tools)/|\.\./", "", text)):
        module, path = package, ROOT / folders[package]
        for part in filter(None, parts):
            path /= part
            if path.is_dir() or path.with_suffix(".py").exists():
                module += f".{part}"
        if module not in PUBLIC:
            found.append(module)
    return found


def test_users_are_pointed_at_no_private_module():
    # The page on the architecture is for contributors.
    files = [*PAGES, *ROOT.glob("examples/**/*.py")]
    files.remove(ROOT / "docs/architecture.md")
    found = {str(file.relative_to(ROOT)): private_modules(file.read_text(encoding="utf-8")) for file in files}
    assert {file: modules for file, modules in found.items() if modules} == {}


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("from pacc.engine.runs import runs", ["pacc.engine.runs"]),
        ("[it](../runtime/pacc_runtime/result.py)", ["pacc_runtime.result"]),
        ("`pacc_runtime.models.protocol`", ["pacc_runtime.models.protocol"]),
        (
            "`pacc.run.id`, `pacc.toml`, `.pacc/runs.db`, `pacc.testing.ScriptedModel`, `pacc_tools.http.tools`",
            [],
        ),
    ],
)
def test_a_private_module_is_recognised(text, found):
    assert private_modules(text) == found
