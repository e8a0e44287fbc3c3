import os
import sys
from pathlib import Path

import pytest

from support.cli import Cli


@pytest.fixture(autouse=True)
def no_settings_from_the_environment(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("OPENAI_", "PACC_", "TEMPORAL_")):
            monkeypatch.delenv(name)


@pytest.fixture(autouse=True)
def tool_files_are_forgotten(tmp_path_factory, monkeypatch):
    """Loading a tool file imports it, and another test may have a file of the same name."""
    homes = str(tmp_path_factory.getbasetemp()), str(Path(__file__).parents[1] / "examples")
    known = set(sys.modules)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    for name in sys.modules.keys() - known:
        if str(getattr(sys.modules[name], "__dict__", {}).get("__file__")).startswith(homes):
            del sys.modules[name]


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    return Cli(tmp_path, capsys)
