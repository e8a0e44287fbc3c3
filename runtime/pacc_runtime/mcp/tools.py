"""A server's tools and their results, translated from the protocol's JSON.

Annotations are hints, and a missing one means the worst.
"""

import json
from collections.abc import Callable, Iterator

import attrs

from pacc_runtime.limits import MAX_DEPTH
from pacc_runtime.mcp.address import Secrets
from pacc_runtime.schemas import normalise_schema, schema_faults, schema_problem, with_integers
from pacc_runtime.schemas.structure import map_subschemas, resolve, without
from pacc_runtime.schemas.validate import find_faults
from pacc_runtime.tools.results import ResultError, to_result
from pacc_runtime.tools.spec import Effect, ToolSpec
from pacc_runtime.values import Json, Schema, as_text, dump, preview

# With one of their parts loosened, these could refuse a value that they allowed.
_NOT_MONOTONIC = ("not", "if", "then", "else", "maxContains", "unevaluatedProperties", "unevaluatedItems")


@attrs.define
class Listing:
    # By name, as the protocol spells them.
    tools: dict[str, dict[str, Json]] = attrs.Factory(dict)
    # Why each of the others cannot be used. One without a name goes by the start of its JSON.
    left_out: dict[str, str] = attrs.Factory(dict)

    def add(self, tool: Json, *, has_valid_headers: bool) -> None:
        name = tool.get("name") if isinstance(tool, dict) else None
        if not name or not isinstance(name, str):
            self.left_out[preview(tool)] = "It has no name."
        elif not _takes_named_arguments(tool.get("inputSchema") or {}):
            self.left_out[name] = "Its `inputSchema` does not describe an object."
        elif not has_valid_headers:
            self.left_out[name] = "Its `inputSchema` has an `x-mcp-header` that the protocol forbids."
        else:
            self.tools[name] = tool


def _takes_named_arguments(schema: Json) -> bool:
    if not isinstance(schema, dict):
        return schema is True
    kinds = normalise_schema({"type": schema.get("type")}).get("type") or "object"
    return "object" in (kinds if isinstance(kinds, list) else [kinds])


def spec_of(listed: dict[str, Json]) -> ToolSpec:
    """A part of the wrong type counts as missing."""
    hints, takes, gives = (
        part if isinstance(part := listed.get(key), dict) else {}
        for key in ("annotations", "inputSchema", "outputSchema")
    )
    effect: Effect | None = "read" if hints.get("readOnlyHint") is True else "write" if hints else None
    descriptions = (listed.get("description"), listed.get("title"), hints.get("title"))
    return ToolSpec(
        name=listed["name"],
        description=next((text for text in descriptions if text and isinstance(text, str)), ""),
        input_schema=usable(takes) | {"type": "object"},
        output_schema=usable(gives),
        declared_effect=effect,
        idempotent=effect == "write" and hints.get("idempotentHint") is True,
        untrusted=hints.get("openWorldHint") is not False,
    )


def usable(given: Schema) -> Schema:
    """The schema without whatever pacc cannot check. It only ever allows more, and the server checks the rest."""
    schema = normalise_schema(given)
    if schema_problem(schema) is None:
        return schema
    loosened = _loosened(schema, schema, 0)
    names = dict.fromkeys(loosened.get("properties", ()), True)
    outline: Schema = {key: loosened[key] for key in ("type", "required") if key in loosened}
    if names:
        outline |= {"properties": names, "additionalProperties": True}
    return next((each for each in (loosened, outline) if schema_problem(each) is None), {})


def _loosened(part: Schema, root: Schema, depth: int) -> Schema:
    if depth > MAX_DEPTH // 2:
        return {}
    kept = {key: held for key, held in without(part, _NOT_MONOTONIC).items() if _is_usable(key, held, root)}
    if "oneOf" in kept:
        kept.setdefault("anyOf", kept.pop("oneOf"))
    if "patternProperties" in part and "patternProperties" not in kept:
        kept["additionalProperties"] = True
    return map_subschemas(kept, lambda inner: _loosened(inner, root, depth + 1))


def _is_usable(keyword: str, held: Json, root: Schema) -> bool:
    if keyword == "$ref":
        return resolve(held, root) is not None
    return schema_problem(map_subschemas({keyword: held}, lambda inner: {})) is None


class ServerError(Exception):
    """The server says that the call failed. It does not say that nothing changed, so this is no ToolError."""


def value_of(result: dict[str, Json], secrets: Secrets, wanted: Schema | None = None) -> Json:
    """The first reading of the result that fits the `wanted` schema."""
    blocks, structured = result.get("content") or [], result.get("structuredContent")
    if result.get("isError"):
        text = " ".join(block["text"] for block in blocks if "text" in block).strip()
        raise ServerError(secrets.hide(text or as_text(structured or "The server gave no reason.")))
    misfits = []
    for value in map(secrets.hide_in, _readings(blocks, structured)):
        if not wanted:
            return value
        if not (faults := find_faults(wanted, value)):
            return with_integers(value, wanted)
        misfits.append((len(faults[0].path), value))
    _, nearest = max(misfits, key=lambda misfit: misfit[0])
    problem = " ".join(schema_faults(wanted or {}, nearest))
    raise ResultError(f"The call was made, but its result does not fit its `output_schema`. {problem}")


def _readings(blocks: list[Json], structured: Json) -> Iterator[Json]:
    """What a result may stand for, likeliest first.

    Servers send a list as one block for each item, so one block may be a list of one, and none an empty list.
    """
    if structured is not None:
        yield structured
        if isinstance(structured, dict) and list(structured) == ["result"]:
            yield structured["result"]
    if not blocks and structured is None:
        yield from (None, [], "")
    readers: tuple[Callable[[str], Json], ...] = (_parsed_without_loss, _parsed, str)
    lists = []
    for read in readers if blocks else ():
        lists.append([read(block["text"]) if block.get("type") == "text" else block for block in blocks])
        yield lists[-1][0] if len(blocks) == 1 else lists[-1]
    if structured is not None:
        yield [structured]
    if len(blocks) == 1:
        yield from lists
    elif blocks and all(block.get("type") == "text" for block in blocks):
        yield "\n".join(lists[-1])


def _parsed_without_loss(text: str) -> Json:
    """A version such as `3.10`, or a hash such as `1234567e1`, only looks like a number."""
    value = _parsed(text)
    # Expressions spell these in JavaScript's way, in which `3.0` is `3`.
    if type(value) is float and (value.is_integer() or "e" in text):
        return text
    return text if type(value) in (int, float) and dump(value) != text else value


def _parsed(text: str) -> Json:
    """Only strict JSON counts, since a lenient reading would take prose and code for data."""
    try:
        return to_result(json.loads(text, object_pairs_hook=_without_repeats))
    except (ValueError, RecursionError, ResultError):
        return text


def _without_repeats(pairs: list[tuple[str, Json]]) -> dict[str, Json]:
    members = dict(pairs)
    if len(members) < len(pairs):
        raise ValueError("A repeated key would lose a value.")
    return members
