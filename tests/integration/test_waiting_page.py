"""The page on waiting does what it says, with real processes."""

from docs.test_manual import ROOT, follow


def test_its_commands_print_what_it_shows(tmp_path):
    assert follow(ROOT / "docs/waiting.md", tmp_path) == 6
