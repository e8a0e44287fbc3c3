import json
import logging

import lark

from pacc.expressions import tables
from support.plan_syntax import EVERY_FORM


def test_the_saved_tables_are_those_of_the_grammar():
    saved = json.loads(tables.TABLES.read_text())
    assert saved["grammar"] == tables.grammar_checksum(), "Run `python -m pacc.expressions.tables`."


def test_the_grammar_has_no_conflicts_and_reads_as_its_tables_do(caplog):
    with caplog.at_level(logging.DEBUG, logger="lark"):
        built = tables.build_parser()
    assert "conflict" not in caplog.text.lower()
    assert built.parse(EVERY_FORM, start="plan") == tables.load_parser().parse(EVERY_FORM, start="plan")


def test_another_release_of_lark_builds_its_own_tables(monkeypatch):
    monkeypatch.setattr(lark, "__version__", "0")
    monkeypatch.setattr(tables, "build_parser", lambda: "built")
    assert tables.load_parser.__wrapped__() == "built"
