"""Gets Lark's parser for `plan.lark`.

Computing its tables takes ten times as long as loading them, so they ship beside the grammar, as JSON. They
are used only with the grammar and the release of Lark that made them; any other pair builds its own.
After changing the grammar, write them anew with `python -m pacc.expressions.tables`.
"""

import functools
import json
import zlib
from pathlib import Path
from typing import Any

import lark
from lark.grammar import Rule
from lark.lexer import TerminalDef

import pacc_grammar

GRAMMAR = Path(pacc_grammar.__file__).with_name("plan.lark")
TABLES = GRAMMAR.with_name("plan.tables.json")


@functools.cache
def load_parser() -> lark.Lark:
    saved = json.loads(TABLES.read_bytes(), object_hook=_restore_number_keys)
    if saved["grammar"] == grammar_checksum() and saved["lark"] == lark.__version__:
        return lark.Lark.load(saved)
    return build_parser()


def build_parser() -> lark.Lark:
    return lark.Lark(
        GRAMMAR.read_text(encoding="utf-8"),
        parser="lalr",
        start=["plan", "expression"],
        keep_all_tokens=True,
        maybe_placeholders=False,
    )


def grammar_checksum() -> int:
    return zlib.crc32(GRAMMAR.read_text(encoding="utf-8").encode())


def save_tables() -> None:
    data, memo = build_parser().memo_serialize([TerminalDef, Rule])
    saved = {"grammar": grammar_checksum(), "lark": lark.__version__, "data": data, "memo": memo}
    TABLES.write_text(json.dumps(saved, separators=(",", ":")) + "\n", encoding="utf-8")


def _restore_number_keys(members: dict[str, Any]) -> dict[Any, Any]:
    is_numbered = next(iter(members), "").isdigit()
    return {int(key): value for key, value in members.items()} if is_numbered else members


if __name__ == "__main__":
    save_tables()
