"""A server's tools and their results, translated from the protocol's JSON.

Annotations are hints, and a missing one means the worst.
"""

import json

from pacc_runtime.limits import MAX_DEPTH
from pacc_runtime.mcp.address import Secrets
from pacc_runtime.schemas import normalise_schema, schema_problem
from pacc_runtime.schemas.structure import map_subschemas, resolve, without
from pacc_runtime.tools.results import ResultError, to_result
from pacc_runtime.tools.spec import Effect, ToolSpec
from pacc_runtime.values import Json, Schema, as_text

# With one of their parts loosened, these could refuse a value that they allowed.
_NOT_MONOTONIC = ("not", "if", "then", "else", "maxContains", "unevaluatedProperties", "unevaluatedItems")


def spec_of(listed: dict[str, Json]) -> ToolSpec:
    hints = listed.get("annotations") or {}
    effect: Effect | None = "read" if hints.get("readOnlyHint") else "write" if hints else None
    return ToolSpec(
        name=listed["name"],
        description=listed.get("description") or listed.get("title") or hints.get("title") or "",
        input_schema=usable(listed.get("inputSchema") or {}) | {"type": "object"},
        output_schema=usable(listed.get("outputSchema") or {}),
        declared_effect=effect,
        idempotent=effect == "write" and bool(hints.get("idempotentHint")),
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


def value_of(result: dict[str, Json], secrets: Secrets) -> Json:
    blocks, structured = result.get("content") or [], result.get("structuredContent")
    if result.get("isError"):
        text = " ".join(block["text"] for block in blocks if "text" in block).strip()
        raise ServerError(secrets.hide(text or as_text(structured or "The server gave no reason.")))
    if structured is not None:
        return secrets.hide_in(structured)
    values = [_parsed(block["text"]) if block.get("type") == "text" else block for block in blocks]
    return secrets.hide_in(values[0] if len(values) == 1 else values or None)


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
