import os

import pytest

from support.cli import Cli


@pytest.fixture(autouse=True)
def no_settings_from_the_environment(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("OPENAI_", "PACC_", "TEMPORAL_")):
            monkeypatch.delenv(name)


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    return Cli(tmp_path, capsys)
