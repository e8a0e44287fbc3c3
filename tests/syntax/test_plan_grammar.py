import json
import logging
import re
from pathlib import Path
from typing import get_args

import lark
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from pacc.expressions import lalr
from pacc.expressions.lalr import Parse
from pacc.model import Form, walk_steps
from pacc.syntax import keywords
from pacc.syntax.json_form import keys
from pacc.syntax.sources import read_plan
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


def test_the_keywords_are_those_of_the_grammar():
    of_plans = lalr.GRAMMAR.read_text().partition("// JavaScript's words")[0]
    terminals = re.findall(r"^([A-Z]+)(?:\.\d)?: /\(?([a-z][a-z_|()]*?)\)?(?:\\b|\(\?)", of_plans, re.M)
    found = {}
    for terminal, pattern in terminals:
        stem, _, choices = pattern.rpartition("(")
        found |= {stem + choice: terminal for choice in choices.split("|")}
    assert found == keywords.TERMINALS


def test_the_keywords_that_begin_a_statement_or_a_body_are_those_of_the_grammar():
    def accepted(text):
        parse = Parse("plan", text + "\\")
        parse.run()
        return {word for word, terminal in keywords.TERMINALS.items() if parse.accepts(terminal)}

    assert accepted("") == {*keywords.TOP_LEVEL, *keywords.STEP_STARTS}
    assert accepted("step a = ") == set(keywords.BODY_EXAMPLES)
    assert {word for word in keywords.TERMINALS if not Parse("plan", f"step a = {word}").run()} == set(
        keywords.RESERVED
    )


def test_the_editor_highlights_every_keyword_and_no_other():
    path = Path(__file__).parents[2] / "grammar/editors/vscode/plan.tmLanguage.json"
    lists = re.findall(r'"keyword[\w.]*",\s*"match": "\(\?<![^)]*\)\(([\w|]+)\)', path.read_text())
    assert {word for words in lists for word in words.split("|")} == {*keywords.TERMINALS, "typeof"}


def test_every_form_has_a_rule_a_json_key_and_a_place_in_the_sample(larks_parser):
    rules = {rule.origin.name for rule in larks_parser.rules}
    assert rules >= {*keywords.FORM_RULES, *keywords.STATEMENT_RULES}
    assert {each.form for each in keys.FORMS.values()} == set(get_args(Form))
    plan, _ = read_plan(EVERY_FORM)
    assert {step.form for _, step in walk_steps(plan.steps)} == set(get_args(Form))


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
