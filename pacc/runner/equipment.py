"""Which tools and models a run gets. A record cannot hold functions, so they are found again each time it wakes.

    A run of                                     gets
    an Agent or a Program that was given here    that one's own
    an agent that `agents=` has, by its name     that agent's
    anything else                                the runner's; if it has no tools, those that the run names

A runner's models fill in wherever an agent has none.
"""

from collections.abc import Callable, Iterable
from functools import cache
from typing import TypeAlias

from pacc.agent.api import Agent, definition_of
from pacc.agent.loop import RunnableAgent
from pacc.agent.options import Definition
from pacc.engine.header import Header
from pacc.engine.options import RunOptions
from pacc.program import Tools, catalogue_of
from pacc.toolsources.catalogue import Catalogue
from pacc_runtime.errors import UsageError

# An agent, or the tools of a compiled plan.
Owner: TypeAlias = Definition | Catalogue


class Equipment:
    def __init__(self, tools: Tools, agents: Iterable[Agent], options: RunOptions) -> None:
        self.options = options
        self._given = None if tools is None else catalogue_of(tools, options.get("on_untrusted") or "ask")
        self._load = cache(catalogue_of)
        self.agents: dict[str, Definition] = {}
        for agent in [agents] if isinstance(agents, Agent) else agents:
            if not isinstance(agent, Agent):
                raise UsageError(f"`agents` takes `pacc.Agent`s, and not a {type(agent).__name__}.")
            definition = definition_of(agent)
            if self.agents.setdefault(definition.name, definition) is not definition:
                raise UsageError(
                    f"Two agents are named `{definition.name}`. A stored run finds its agent by name, "
                    "so give each its own."
                )

    @property
    def catalogue(self) -> Catalogue:
        """What new plans are compiled against."""
        return self._given or self._load(None)

    def is_found_again(self, owner: Owner) -> bool:
        """Whether a run of it gets the same from its header alone."""
        if isinstance(owner, Definition):
            return self.agents.get(owner.name) is owner
        return owner is self.catalogue

    def of(self, owner: Owner) -> tuple[Catalogue, RunOptions]:
        if isinstance(owner, Definition):
            return owner.catalogue, with_models_of(owner, self.options)
        return owner, self.options

    def agent_of(self, header: Header) -> Definition | None:
        runnable = header.runnable
        return self.agents.get(runnable.settings.name) if isinstance(runnable, RunnableAgent) else None

    def find_again(self, read_header: Callable[[], Header]) -> Owner:
        """For a local run. Whoever starts one on Temporal must not get to choose the code that a worker loads."""
        if self._given is not None and not self.agents:
            return self._given
        header = read_header()
        return self.agent_of(header) or self._given or self._load(header.tool_sources)


def with_models_of(agent: Definition, options: RunOptions) -> RunOptions:
    models = {**(options.get("models") or {}), **(agent.with_models(RunOptions()).get("models") or {})}
    model, base_url = agent.executor or options.get("model"), agent.base_url or options.get("base_url")
    return {**options, "model": model, "models": models, "base_url": base_url}
