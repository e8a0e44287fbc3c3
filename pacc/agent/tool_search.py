"""Finds tools by words, with SQLite's FTS5: stemmed, and ranked by BM25. It knows nothing of agents or runs."""

import re
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import islice, zip_longest

from pacc_runtime.tools.spec import ToolSpec
from pacc_runtime.values import Json

# What a match counts for in a tool's name, its description and its parameters.
_WEIGHTS = (3.0, 1.5, 1.0)
_MAX_QUERY_WORDS = 400
_MAX_SENTENCES = 12
_MAX_SCHEMA_DEPTH = 6
_WORD = re.compile(r"[^\W_]+")
_CAMEL_HUMP = re.compile(r"(?<=[a-z\d])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
# Thai, Japanese and Chinese have no spaces, and Korean joins its particles to words.
_UNSPACED = re.compile("[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]+")
_SENTENCE_END = re.compile(r"[.?!;]\s|[\n。]")
# These are rare in tools' descriptions, so BM25 would take them for telling.
_FILLER = re.compile(
    "a|about|also|am|an|and|any|are|as|at|be|by|can|could|do|does|for|from|have|how|i|if|in|is|it|like|me|my|need|of|on|"
    "or|please|s|so|that|the|then|there|this|to|want|was|we|what|which|with|would|you|your"
)


class ToolIndex:
    """Any thread may search it. Another version of SQLite may rank differently."""

    def __init__(self, tools: Iterable[ToolSpec]) -> None:
        specs = list(tools)
        self._names = [spec.name for spec in specs]
        with closing(sqlite3.connect(":memory:")) as database:
            database.execute(
                "CREATE VIRTUAL TABLE tools USING fts5(name, description, parameters, content='', tokenize=porter)"
            )
            database.executemany(
                "INSERT INTO tools (rowid, name, description, parameters) VALUES (?, ?, ?, ?)",
                ((row, *_columns(spec)) for row, spec in enumerate(specs)),
            )
            database.commit()
            # As bytes, it needs no closing and belongs to no thread.
            self._image = database.serialize()

    def search(self, text: str) -> list[str]:
        """The names of the tools that match any word, best first. Among equals, the catalogue's order holds.

        A text may ask for several things, so the best matches of each sentence take turns with those of the whole.
        """
        sentences = list(islice(filter(str.strip, _SENTENCE_END.split(text)), _MAX_SENTENCES))
        with closing(sqlite3.connect(":memory:")) as database:
            database.deserialize(self._image)
            whole = _ranked(database, text)
            parts = [_ranked(database, sentence) for sentence in sentences] if len(sentences) > 1 else []
        turns = zip_longest(whole, _in_turns(zip_longest(*parts)))
        return [self._names[row] for row in _in_turns(turns)]


def _in_turns(turns: Iterable[tuple[int | None, ...]]) -> list[int]:
    return list(dict.fromkeys(row for turn in turns for row in turn if row is not None))


def _ranked(database: sqlite3.Connection, text: str) -> list[int]:
    telling = (word for word in dict.fromkeys(words_of(text)) if not _FILLER.fullmatch(word))
    # Only letters and digits are left, and in quotes none of them is an operator.
    query = " OR ".join(f'"{word}"' for word in islice(telling, _MAX_QUERY_WORDS))
    if not query:
        return []
    select = "SELECT rowid FROM tools WHERE tools MATCH ? ORDER BY bm25(tools, ?, ?, ?), rowid"
    return [row for (row,) in database.execute(select, (query, *_WEIGHTS))]


def words_of(text: str) -> list[str]:
    """In lower case. `GitHub` gives `github`, `git` and `hub`, and text without spaces its pairs of characters."""
    words = []
    for word in _WORD.findall(_UNSPACED.sub(_pairs, text)):
        parts = _CAMEL_HUMP.split(word)
        words += [word, *parts] if len(parts) > 1 else parts
    return [word.lower() for word in words]


def _pairs(run: re.Match[str]) -> str:
    return " " + " ".join(run[0][start : start + 2] for start in range(max(len(run[0]) - 1, 1))) + " "


def _columns(spec: ToolSpec) -> list[str]:
    parameters = " ".join(_schema_texts(spec.input_schema, _MAX_SCHEMA_DEPTH))
    return [" ".join(words_of(text)) for text in (spec.name, spec.description, parameters)]


def _schema_texts(schema: Json, depth: int) -> Iterator[str]:
    """The names, descriptions and allowed values in a schema."""
    if not (depth and isinstance(schema, dict)):
        return
    for key, part in schema.items():
        inner = part if isinstance(part, list) else [part]
        if key in ("description", "enum", "const"):
            yield from (text for text in inner if isinstance(text, str))
        elif key in ("properties", "$defs", "definitions") and isinstance(part, dict):
            for name, field in part.items():
                yield name
                yield from _schema_texts(field, depth - 1)
        elif key in ("items", "anyOf", "oneOf", "allOf"):
            for each in inner:
                yield from _schema_texts(each, depth - 1)
