"""The manual's pages do what they say, with real processes."""

import pytest

from docs.test_manual import ROOT, follow

COMMANDS = {"agent": 1, "cli": 1, "durability": 3, "guardrails": 2, "untrusted": 1, "waiting": 6}


@pytest.mark.parametrize(("page", "commands"), COMMANDS.items())
def test_a_pages_commands_print_what_it_shows(page, commands, tmp_path):
    assert follow(ROOT / f"docs/{page}.md", tmp_path) == commands
