"""Search over the folder `corpus`. Like any search engine's, its index can list a page that is gone."""

import json
import re
from pathlib import Path
from typing import TypedDict

from pacc import ToolError, tool

CORPUS = Path(__file__).with_name("corpus")


class Hit(TypedDict):
    id: str
    title: str


class Page(Hit):
    text: str


class Citations(TypedDict):
    passed: bool
    unknown: list[str]
    uncited_texts: int


@tool(effect="read")
def search(query: str, limit: int = 5) -> list[Hit]:
    """The pages whose titles share the most words with the query, best first."""
    titles = _titles()
    scores = {page: len(_words(query) & _words(title)) for page, title in titles.items()}
    ranked = sorted((page for page in titles if scores[page]), key=lambda page: -scores[page])
    return [{"id": page, "title": titles[page]} for page in ranked[:limit]]


@tool(effect="read", untrusted=True)
def fetch(id: str) -> Page:
    """The text of a page that `search` found."""
    titles, path = _titles(), CORPUS / f"{id}.txt"
    if id not in titles or not path.is_file():
        raise ToolError(f"The page `{id}` is gone.")
    return {"id": id, "title": titles[id], "text": path.read_text(encoding="utf-8")}


@tool(effect="pure")
def check_citations(texts: list[str], ids: list[str]) -> Citations:
    """Check that every text cites a source as [id], and cites none but these."""
    cited = [set(re.findall(r"\[([\w-]+)\]", text)) for text in texts]
    unknown, uncited = sorted(set().union(*cited) - set(ids)), cited.count(set())
    return {"passed": not unknown and not uncited, "unknown": unknown, "uncited_texts": uncited}


def _titles() -> dict[str, str]:
    return json.loads((CORPUS / "index.json").read_text(encoding="utf-8"))


def _words(text: str) -> set[str]:
    """Without the shortest, which say little."""
    return set(re.findall(r"\w{4,}", text.lower()))
