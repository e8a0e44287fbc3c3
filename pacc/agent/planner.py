"""Asks the planner for a plan, and hands its diagnostics back until one compiles or the repairs are spent."""

import hashlib
from collections.abc import Callable, Collection, Mapping
from itertools import count, islice

import attrs

from pacc.agent.compiled import CompiledPlan
from pacc.agent.compiler import Compiler
from pacc.agent.examples import worked_examples
from pacc.agent.knowledge import Knowledge
from pacc.agent.prompt_files import abridged, describe_catalogue, describe_tool
from pacc.agent.settings import PlanForm
from pacc.agent.shortlist import Shortlist
from pacc.checker.types import mismatch
from pacc.compiler import Compiled
from pacc.diagnostics import Diagnostic, PlanError
from pacc.syntax.sources import read_plan
from pacc_runtime.machine.calls import call_model
from pacc_runtime.machine.commands import Failed, Routine
from pacc_runtime.machine.conversations import assistant_message
from pacc_runtime.models.protocol import ModelRequest
from pacc_runtime.result import Fault
from pacc_runtime.schemas import parameters
from pacc_runtime.schemas.structure import rebased
from pacc_runtime.text.lenient import ReadError
from pacc_runtime.text.replies import read_reply
from pacc_runtime.tools.spec import ToolSpec
from pacc_runtime.values import Json, Schema, as_text, dump, shorten

_ECHOED_LENGTH = 8_000
_MAX_DIAGNOSTICS = 20
_MAX_STEPS = 10
_MAX_FIELDS = 12
_MAX_EXACT_SCHEMA_LENGTH = 30_000
_FIND_TOOLS = "find_tools"
_TEXT: Schema = {"type": "string"}


@attrs.frozen
class Planner:
    compiler: Compiler
    knowledge: Knowledge
    # The validations of the user's plan.
    binding: list[Json]
    # The run's, to add to.
    warnings: list[Fault]
    shortlist: Shortlist

    def plan(
        self,
        call_id: str,
        progress: str,
        ask_source: Callable[[], Routine[Json]] | None,
        explore: Callable[[str], Routine[Json]] | None = None,
    ) -> Routine[CompiledPlan | PlanError]:
        """A plan, or the rejection of the last attempt. `ask_source` supplies one if a reply holds none.

        `explore` gets the first reply to a prompt, from a planner that may call tools before it answers.
        """
        settings = self.compiler.settings
        tools = self.compiler.tools
        form: PlanForm = "plan" if settings.form == "auto" else settings.form
        repair: list[Json] = []
        for attempt in count(1):
            try:
                if explore and attempt == 1:
                    request = self._request(call_id, form, self.shortlist.tools, progress, repair)
                    prompt = "\n\n".join(message["content"] for message in request.messages)
                    reply = {"text": (yield from explore(prompt)), "cut_off": False}
                else:
                    reply = yield from self._ask(call_id, attempt, form, progress, repair)
            except Failed as failure:
                if failure.code != "model-failed" or attempt <= settings.max_repairs + 1:
                    raise
                # Some servers refuse the schema, which must not hide what was wrong with the plan.
                self.warnings.append(Fault(failure.code, f"The last try, under a schema, failed. {failure}"))
                break
            outcome = self._compile_reply(call_id, reply)
            if ask_source and _holds_no_plan(outcome):
                supplied, ask_source = (yield from ask_source()), None
                reply = {"text": as_text(supplied), "cut_off": False}
                outcome = self._compile_reply(call_id, reply)
            if not isinstance(outcome, PlanError):
                break
            is_spent = attempt > settings.max_repairs
            if settings.form == "auto" and form == "plan" and tools and (is_spent or _holds_no_plan(outcome)):
                form = "constrained"
            elif is_spent:
                break
            repair = self._repair(reply, outcome)
        return outcome

    def _ask(
        self, call_id: str, attempt: int, form: PlanForm, progress: str, repair: list[Json]
    ) -> Routine[Json]:
        """The first reply that is not a search for tools."""
        shortlist = self.shortlist
        while True:
            number = attempt + shortlist.searches_made
            request = self._request(call_id, form, shortlist.tools, progress, repair)
            reply = yield from call_model(call_id if number == 1 else f"{call_id}~{number}", request)
            if not shortlist.can_search or (words := self._search_words(reply["text"])) is None:
                return reply
            shortlist.search(words)

    def _search_words(self, reply: str) -> str | None:
        if _FIND_TOOLS not in reply:
            return None
        # Noted, since a later release may read the reply differently.
        key = f"find-tools:{hashlib.sha256(reply.encode(errors='replace')).hexdigest()[:16]}"
        words: str | None = self.compiler.notes.recall(key, lambda: _said(reply, _FIND_TOOLS))
        return words

    def _request(
        self, call_id: str, form: PlanForm, tools: list[ToolSpec], progress: str, repair: list[Json]
    ) -> ModelRequest:
        """`tools` are those that the planner is shown. Its plan may call any of the catalogue."""
        settings = self.compiler.settings
        task = self.compiler.prompt(
            "goal",
            goal=self.compiler.goal,
            context=self.knowledge.context,
            memory=settings.memory,
            progress=progress,
        )
        return ModelRequest(
            messages=[
                {"role": "system", "content": self._briefing(call_id, form, tools)},
                {"role": "user", "content": task},
                *repair,
            ],
            model=settings.roles["planner"],
            schema=self._schema(call_id, tools) if form == "constrained" and tools else None,
            temperature=0,
            max_tokens=settings.max_plan_tokens,
        )

    def _briefing(self, call_id: str, form: PlanForm, tools: list[ToolSpec]) -> str:
        compiler, settings = self.compiler, self.compiler.settings
        if compiler.is_first_format:
            shown: dict[str, Json] = {"tools": list(map(describe_tool, tools))}
        else:
            can_generate = None in settings.usable_models
            # Noted, since the compiler picks them.
            examples = compiler.notes.recall(
                f"examples:{call_id}", lambda: worked_examples(tools, can_generate=can_generate)
            )
            shown = describe_catalogue(tools) | {
                "examples": examples,
                "on_untrusted": settings.on_untrusted,
                "can_wait": settings.can_wait,
            }
        briefing = self.compiler.prompt("planner", form=form, instructions=settings.instructions, **shown)
        return f"{briefing}\n\n{self.shortlist.remarks()}".rstrip()

    def _schema(self, call_id: str, tools: list[ToolSpec]) -> Schema:
        compiler, specs = self.compiler, {tool.name: tool for tool in tools}
        takes_text = compiler.notes.recall(f"takes-text:{call_id}", lambda: _takes_text(specs))
        can_generate = bool(takes_text) and None in compiler.settings.usable_models
        return plan_schema(
            specs,
            self.knowledge.kept,
            can_generate=can_generate,
            can_search=self.shortlist.can_search,
            is_bounded=not compiler.is_first_format,
        )

    def _compile_reply(self, label: str, reply: Json) -> CompiledPlan | PlanError:
        # Even if it reads as a whole plan: `.plan` text that is cut between two steps does.
        if reply["cut_off"]:
            return PlanError(
                [Diagnostic("truncated", "The reply was cut off at the token limit. Write a shorter plan.")]
            )
        text = reply["text"]
        try:
            return self.compiler.recall(
                label, text, self.knowledge, lambda: self._compile(text), explain=True
            )
        except PlanError as rejection:
            return rejection

    def _compile(self, reply: str) -> Compiled:
        if (reason := _said(reply, "impossible")) is not None:
            raise Failed(
                "impossible",
                f"The planner says that the tools cannot achieve the goal: {shorten(reason, 1000)}",
            )
        if not self.compiler.is_first_format and _said(reply, _FIND_TOOLS) is not None:
            raise PlanError([Diagnostic("no-plan", "No more tools can be found. Plan with those listed.")])
        return self.compiler.compile_version(
            *self.compiler.read(reply, "<reply>"), self.knowledge, self.binding
        )

    def _repair(self, reply: Json, rejection: PlanError) -> list[Json]:
        diagnostics = [diagnostic.to_dict() for diagnostic in rejection.diagnostics[:_MAX_DIAGNOSTICS]]
        return [
            assistant_message(abridged(reply["text"], _ECHOED_LENGTH) or "(nothing)", reply),
            {
                "role": "user",
                "content": self.compiler.prompt("repair", diagnostics=diagnostics),
            },
        ]


def _holds_no_plan(outcome: CompiledPlan | PlanError) -> bool:
    return isinstance(outcome, PlanError) and outcome.diagnostics[0].code == "no-plan"


def _said(reply: str, word: str) -> str | None:
    """The text, if the reply is `{word: text}`, alone or wherever a plan or its only step could stand."""
    if word not in reply or _is_plan_with_the_word(reply, word):
        return None
    try:
        answer = read_reply(reply, "any")
    except ReadError:
        return None
    for wrapper in ("plan", "steps"):
        if isinstance(answer, dict) and answer.get(wrapper):
            answer = answer[wrapper]
    if isinstance(answer, list) and len(answer) == 1:
        answer = answer[0]
    reason = answer.get(word) if isinstance(answer, dict) else None
    return as_text(reason) if reason else None


def _is_plan_with_the_word(reply: str, word: str) -> bool:
    """In `.plan` text, an argument such as `{impossible: true}` would pass for the reply's JSON."""
    try:
        plan, report = read_plan(reply, "<reply>")
    except PlanError:
        return False
    return not report.errors and word in as_text(plan.to_dict())


def _takes_text(tools: Mapping[str, ToolSpec]) -> bool:
    """Whether generated text could be any tool's argument."""
    types = (schema for tool in tools.values() for schema in parameters(tool.input_schema).types.values())
    return any(not mismatch(_TEXT, schema) for schema in types)


def plan_schema(
    tools: Mapping[str, ToolSpec],
    kept: Collection[str],
    *,
    can_generate: bool,
    can_search: bool = False,
    is_bounded: bool = True,
) -> Schema:
    """The schema of a plan over one catalogue, for servers that can constrain what a model writes.

    Each position fixes its step's id and offers references to earlier steps only, so a plan that fits has no unknown
    name, no duplicate and no cycle. The price is that it covers part of the language: calls, generated text, and loops
    of one call. A server that takes the schema as a hint leaves its model free to use the rest.

    That spells every tool twenty times. Where it would be too long, the later positions share one spelling, whose
    references may name any step, and the compiler catches those that look ahead.
    """
    exact = _SchemaBuilder(list(tools.values()), list(kept), can_generate).build(can_search)
    if not is_bounded or len(dump(exact)) <= _MAX_EXACT_SCHEMA_LENGTH:
        return exact
    return _SchemaBuilder(list(tools.values()), list(kept), can_generate).build(can_search, shared=True)


class _SchemaBuilder:
    def __init__(self, tools: list[ToolSpec], kept: list[str], can_generate: bool) -> None:
        self._tools = tools
        self._kept = kept
        self._definitions: dict[str, Schema] = {}
        results = [tool.output_schema for tool in tools]
        self._generates = can_generate
        self._loops = any(result.get("type") == "array" for result in results)
        fields = dict.fromkeys(name for result in results for name in result.get("properties", ()))
        self._fields = list(islice(filter(str.isidentifier, fields), _MAX_FIELDS))

    def build(self, can_search: bool, *, shared: bool = False) -> Schema:
        unused = (f"s{number}" for number in range(1, _MAX_STEPS + len(self._kept) + 1))
        ids = list(islice((name for name in unused if name not in self._kept), _MAX_STEPS))
        calls = None
        if shared:
            anything = self._reference("any", [*self._kept, *ids[:-1], *(["item"] if self._loops else [])])
            calls = self._define("calls", self._operations("any", anything))
        steps = [
            self._define(name, self._step(name, [*self._kept, *ids[:index]], calls))
            for index, name in enumerate(ids)
        ]
        plans = {"type": "array", "prefixItems": steps, "minItems": 1, "maxItems": len(steps)}
        words = ["impossible", _FIND_TOOLS] if can_search else ["impossible"]
        others = [_one(_closed(**{word: _TEXT})) for word in words]
        return _closed(steps={"anyOf": [plans, *others]}) | {"$defs": self._definitions}

    def _step(self, name: str, visible: list[str], shared: Schema | None) -> Schema:
        reference = self._reference("any" if shared else name, visible)
        calls = shared if shared and reference else self._operations(name, reference)
        forms = [_closed(id={"const": name}, operations=calls)]
        if self._loops and reference and "item" not in visible:
            inner = shared or self._operations(
                f"{name}_each", self._reference(f"{name}_each", ["item", *visible])
            )
            loop = {"for": {"const": "item"}, "in": reference, "steps": _one(_closed(operations=inner))}
            forms.append(_closed(id={"const": name}, **loop))
        return {"anyOf": forms}

    def _operations(self, name: str, reference: Schema | None) -> Schema:
        choices = [
            _closed(tool={"const": tool.name}, args=self._arguments(index, tool, reference))
            for index, tool in enumerate(self._tools)
        ]
        if self._generates:
            context = (
                {"context": {"anyOf": [reference, {"type": "array", "items": reference}]}}
                if reference
                else {}
            )
            choices.append(_closed(generate=_closed(instructions=_TEXT, **context)))
        return _one({"anyOf": choices})

    def _arguments(self, index: int, tool: ToolSpec, reference: Schema | None) -> Schema:
        accepted = parameters(tool.input_schema)
        properties = {}
        for position, (name, schema) in enumerate(accepted.types.items()):
            choices = [self._define(f"argument{index}_{position}", schema)]
            if reference and schema.get("type") == "array":
                choices.append({"type": "array", "items": reference, "minItems": 1})
            properties[name] = {"anyOf": [*choices, reference]} if reference else choices[0]
        is_open = accepted.extra is not None
        return _closed(**properties) | {"required": list(accepted.required), "additionalProperties": is_open}

    def _reference(self, name: str, visible: list[str]) -> Schema | None:
        if not visible:
            return None
        targets = [*visible, *(f"{each}.{field}" for each in visible for field in self._fields)]
        return self._define(f"{name}_reference", _closed(**{"$ref": {"enum": targets}}))

    def _define(self, name: str, schema: Schema) -> Schema:
        pointer = f"#/$defs/{name}"
        if name not in self._definitions:
            self._definitions[name] = rebased(schema, pointer) if name.startswith("argument") else schema
        return {"$ref": pointer}


def _closed(**properties: Schema) -> Schema:
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def _one(item: Schema) -> Schema:
    return {"type": "array", "items": item, "minItems": 1, "maxItems": 1}
