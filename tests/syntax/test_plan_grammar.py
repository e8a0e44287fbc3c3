import json
import logging

import lark
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from pacc.expressions import lalr
from pacc.expressions.lalr import Parse
from support.plan_syntax import EVERY_FORM


@pytest.fixture(scope="module")
def larks_parser():
    return lalr.build_parser()


def test_the_saved_tables_are_those_of_the_grammar():
    saved = json.loads(lalr.TABLES.read_text())
    assert saved == lalr.compute_tables(), "Run `python -m pacc.expressions.lalr`."


def test_the_grammar_has_no_conflicts(caplog):
    with caplog.at_level(logging.DEBUG, logger="lark"):
        lalr.build_parser()
    assert "conflict" not in caplog.text.lower()


def test_an_edited_grammar_gets_tables_of_its_own(monkeypatch, tmp_path):
    edited = tmp_path / "plan.lark"
    edited.write_text(lalr.GRAMMAR.read_text().replace("/step", "/stage"))
    monkeypatch.setattr(lalr, "GRAMMAR", edited)
    loaded = lalr.load_tables.__wrapped__()
    assert loaded.lexers[loaded.starts["plan"]].match("stage").lastgroup == "STEP"


def ours(text):
    def shape(part):
        return (
            (part.kind, part.start, str(part))
            if isinstance(part, str)
            else (part.kind, *map(shape, part.children))
        )

    parse = Parse("plan", text)
    tree = parse.run()
    return parse.stuck_at if tree is None else shape(tree)


def larks(parser, text):
    def shape(part):
        if isinstance(part, str):
            return part.type, part.start_pos, str(part)
        return str(part.data), *map(shape, part.children)

    try:
        return shape(parser.parse(text, start="plan"))
    except lark.UnexpectedInput as error:
        is_cut_off = isinstance(error, lark.UnexpectedToken) and error.token.type == "$END"
        return len(text) if is_cut_off else error.pos_in_stream


def every_token():
    parse = Parse("plan", EVERY_FORM)
    parse.run()
    return parse.tokens


TOKENS = every_token()
EDITS = st.tuples(st.sampled_from(TOKENS), st.sampled_from(["", "#", "\\", '"', *sorted(set(TOKENS))]))


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(EDITS, max_size=2))
@example([])
def test_the_tree_or_the_place_of_a_mistake_is_that_of_larks_own_parser(larks_parser, edits):
    text = EVERY_FORM
    for token, replacement in edits:
        text = text[: token.start] + replacement + text[token.start + len(token) :]
    assert ours(text) == larks(larks_parser, text)
