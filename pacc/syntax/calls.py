"""Decodes the parts that call a tool or a model. Each gives None for one too broken to check further."""

from pacc.model import Action, Expr, Generate, Literal, Op, Ref, Validation, Value
from pacc.syntax import keys
from pacc.syntax.members import Members


def decode_operation(members: Members) -> Op | None:
    clean = members.check_keys("An operation", keys.OPERATION)
    tool, args = members.name("tool"), _arguments(members)
    generate_members = members.nested("generate", 'an object, such as `{"instructions": "..."}`')
    generate = _generate(generate_members) if generate_members else None
    if not members.has("tool") and (args or not members.has("generate")):
        if clean:
            members.error(
                "An operation with `args` needs `tool`."
                if args
                else "An operation needs `tool` or `generate`."
            )
        return None
    if _lost(members, tool=tool, args=args, generate=generate):
        return None
    return Op(tool, args if tool else None, generate, at=members.at)


def decode_validation(members: Members) -> Validation | None:
    call = _call(members, "A validation", keys.VALIDATION)
    # As in Conductor, an empty condition is none.
    condition = (
        None if members.wire.get("success_condition") == "" else members.condition("success_condition")
    )
    return call and Validation(*call, condition, at=members.at)


def decode_action(members: Members) -> Action | None:
    call = _call(members, "An action", keys.ACTION)
    return call and Action(*call, at=members.at)


def _call(members: Members, owner: str, known: tuple[str, ...]) -> tuple[str, Value] | None:
    if members.check_keys(owner, known):
        members.need(owner, "tool")
    tool, args = members.name("tool"), _arguments(members)
    return None if tool is None or _lost(members, args=args) else (tool, args)


def _arguments(members: Members) -> Value:
    wire = members.wire.get("args")
    if wire is None:
        return None
    if isinstance(wire, dict):
        args = members.value("args")
        if args is None or isinstance(args.value if isinstance(args, Literal) else args, dict | Ref | Expr):
            return args
        members.error("`args` must give an object of arguments by name.", members.at.child("args"))
    else:
        members.wrong("args", "an object of arguments by name")
    return None


def _generate(members: Members) -> Generate | None:
    if members.check_keys("`generate`", keys.GENERATE):
        members.need("`generate`", "instructions")
    generate = Generate(
        members.value("instructions"),
        _example(members),
        members.count("max_tokens"),
        members.value("context"),
        schema=members.schema("schema"),
        model=members.name("model"),
        temperature=_temperature(members),
        at=members.at,
    )
    return None if generate.instructions is None or _lost(members, schema=generate.schema) else generate


def _example(members: Members) -> Value:
    example = members.wire.get("output_schema")
    if example is None or isinstance(example, str | dict):
        return example
    members.wrong("output_schema", "an example object, or a string that holds one")
    return None


def _temperature(members: Members) -> float | None:
    temperature: float | None = members.scalar("temperature")
    if temperature is None or (type(temperature) in (int, float) and temperature >= 0):
        return temperature
    members.wrong("temperature", "a number of at least 0")
    return None


def _lost(members: Members, **decoded: object) -> bool:
    """Whether a member was given but is unusable. Checking the call without it would report false faults."""
    return any(value is None and members.has(key) for key, value in decoded.items())
