"""Which tools a planner and the fallback are shown, when the catalogue is too large for a prompt.

In order of precedence: those that earlier plans called, those that the planner searched for, those that best match the
goal, and then any. A plan may still call every tool. Each choice is noted, since it depends on SQLite's ranking.
"""

import hashlib
from collections.abc import Callable, Iterable, Mapping
from itertools import accumulate, islice

import attrs

from pacc.agent.compiler import Compiler
from pacc.agent.prompt_files import describe_catalogue
from pacc.agent.tool_search import ToolIndex
from pacc_runtime.tools.spec import ToolSpec
from pacc_runtime.values import Json, dump, shorten

# In characters of the prompt: for the first choice of tools, and for what each search adds.
BUDGET = 30_000
_SEARCH_BUDGET = 5_000
# For each plan. The results of that many stay in the prompt.
MAX_SEARCHES = 3
_MAX_SEARCH_LENGTH = 300
_MAX_NAMED_MATCHES = 8
_MAX_PASSED_OVER = 20
_SHAPES_BUDGET = 6_000
# OpenAI refuses a request with more.
_MAX_FALLBACK_TOOLS = 128


@attrs.define
class Shortlist:
    """The catalogue as one plan's author sees it. `searches` is the run's own list, so later plans inherit them."""

    _compiler: Compiler
    # Of the agent's ids in the run.
    _prefix: str
    _index: Callable[[], ToolIndex]
    _called: list[str]
    # Each has `words`, the best `matches`, and the tools that it `added`.
    _searches: list[Json]
    searches_made: int = attrs.field(init=False, default=0)
    _chosen: list[str] = attrs.field(init=False)

    def __attrs_post_init__(self) -> None:
        tools = self._compiler.tools
        if self._compiler.is_first_format or _all_fit(tools):
            self._chosen = list(tools)
        else:
            self._chosen = self._noted(
                "shortlist", lambda: within_budget(tools, self._by_precedence(), BUDGET)
            )

    @property
    def tools(self) -> list[ToolSpec]:
        """In the catalogue's order, and then as they were found, so that a search keeps the prompt's start."""
        tools, chosen = self._compiler.tools, set(self._chosen)
        names = [*(name for name in tools if name in chosen), *self._found()]
        return [tools[name] for name in dict.fromkeys(names)]

    @property
    def can_search(self) -> bool:
        return self.searches_made < MAX_SEARCHES and len(self.tools) < len(self._compiler.tools)

    def search(self, words: str) -> None:
        words = shorten(" ".join(words.split()), _MAX_SEARCH_LENGTH)
        del self._searches[: 1 - MAX_SEARCHES]
        shown = {tool.name for tool in self.tools}

        def find_out() -> Json:
            matches = self._index().search(words)
            unseen = (name for name in matches if name not in shown)
            added = within_budget(self._compiler.tools, unseen, _SEARCH_BUDGET)
            best = islice((name for name in matches if name in shown or name in added), _MAX_NAMED_MATCHES)
            return {"words": words, "matches": list(best), "added": added}

        self._searches.append(self._noted("search", find_out, words, sorted(shown)))
        self.searches_made += 1

    def remarks(self) -> str:
        """What the planner is told besides the tools' declarations. It is empty for most small catalogues."""
        settings, tools = self._compiler.settings, self.tools
        hints = settings.result_shapes
        names = [name for name in dict.fromkeys([*self._found(), *self._chosen]) if name in hints]
        lengths = accumulate(len(name) + len(hints[name]) for name in names)
        shapes = [
            {"tool": name, "shape": hints[name]}
            for name, length in zip(names, lengths, strict=True)
            if length <= _SHAPES_BUDGET
        ]
        hidden = len(self._compiler.tools) - len(tools)
        if not (shapes or hidden or self._searches):
            return ""
        return self._compiler.prompt(
            "catalogue",
            shapes=shapes,
            hidden=hidden,
            searches=self._searches,
            can_search=self.can_search,
        )

    def for_fallback(self) -> list[str]:
        names = [tool.name for tool in self.tools]
        if self._compiler.is_first_format or len(names) <= _MAX_FALLBACK_TOOLS:
            return names
        first = dict.fromkeys([*self._called, *self._found(), *self._by_precedence()])
        shown = set(names)
        kept = set(islice((name for name in first if name in shown), _MAX_FALLBACK_TOOLS))
        return [name for name in names if name in kept]

    def _by_precedence(self) -> list[str]:
        compiler = self._compiler
        recalled = (name for past in compiler.settings.memory for name in past.get("tools", ()))
        # A goal such as "And for Bob" names no tool, but the one before it does.
        followed = (
            name
            for turn in compiler.settings.conversation[-1:]
            for name in self._index().search(turn["goal"])
        )
        names = [*self._called, *recalled, *self._index().search(compiler.goal), *followed, *compiler.tools]
        return [name for name in dict.fromkeys(names) if name in compiler.tools]

    def _found(self) -> list[str]:
        return [name for search in self._searches for name in search["added"]]

    def _noted(self, kind: str, find_out: Callable[[], Json], *given: Json) -> Json:
        """A note is bound to what it follows from, since a retry can bring another goal or search to the same place."""
        compiler = self._compiler
        facts = dump([compiler.goal, self._called, *given])
        digest = hashlib.sha256(facts.encode(errors="replace")).hexdigest()[:16]
        return compiler.notes.recall(f"{kind}:{self._prefix}{digest}", find_out)


def within_budget(tools: Mapping[str, ToolSpec], names: Iterable[str], budget: int) -> list[str]:
    """The first name, and each later one for whose tool there is room."""
    chosen: list[str] = []
    passed_over = 0
    for name in names:
        length = _prompt_length([tools[name]])
        if length <= budget or not chosen:
            chosen.append(name)
            # A huge tool must not crowd out all others.
            budget -= length if length <= budget else budget // 2
        elif (passed_over := passed_over + 1) == _MAX_PASSED_OVER:
            break
    return chosen


def _all_fit(tools: Mapping[str, ToolSpec]) -> bool:
    at_least = sum(len(tool.name) + len(" ".join(tool.description.split())) for tool in tools.values())
    return at_least <= BUDGET and _prompt_length(list(tools.values())) <= BUDGET


def _prompt_length(specs: list[ToolSpec]) -> int:
    described = describe_catalogue(specs)
    lines = [f"type {each['name']} = {each['definition']}" for each in described["types"]]
    for tool in described["tools"]:
        lines.append(f"- {tool['declaration']} [{tool['effect']}] {tool['description']}")
        lines += (f"    {line}" for line in (*tool["arguments"], tool["schema"]) if line)
    return sum(len(line) + 1 for line in lines)
