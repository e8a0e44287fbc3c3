"""Binds values that are written in their JSON form, against names of given types."""

from pacc.checker.checked import Binding, Scope
from pacc.checker.values import bind_arguments, bind_value
from pacc.diagnostics import Report
from pacc.model import Expr, Literal, Ref, Template
from pacc_runtime.text.places import NOWHERE
from pacc_runtime.tools.spec import ToolSpec

STRING, INTEGER, NUMBER = {"type": "string"}, {"type": "integer"}, {"type": "number"}
BOOLEAN, NULL = {"type": "boolean"}, {"type": "null"}

_FORMS = {"$ref": Ref, "$expr": Expr, "$template": Template, "$literal": Literal}


def obj(optional=(), **fields):
    return {
        "type": "object",
        "properties": fields,
        "required": [name for name in fields if name not in optional],
    }


def array(item, **rules):
    return {"type": "array", "items": item, **rules}


def any_of(*schemas):
    return {"anyOf": list(schemas)}


def ref(text):
    return {"$ref": text}


def expr(text):
    return {"$expr": text}


def template(text):
    return {"$template": text}


NAMES = {
    "w": obj(temp=INTEGER, sky=STRING),
    "rows": array(obj(id=INTEGER, name=STRING, note=STRING, optional=["note"])),
    "n": INTEGER,
    "s": STRING,
    "maybe": any_of(STRING, NULL),
    "tried": any_of(obj(ok=BOOLEAN, value=obj(temp=INTEGER)), obj(ok=BOOLEAN, error=STRING)),
    "loose": {},
    "write-intro": STRING,
}


def scope_of(names=NAMES):
    return Scope(None, {name: Binding(name, f"@{name}", type_) for name, type_ in names.items()})


def decoded(wire):
    if isinstance(wire, list):
        return [decoded(item) for item in wire]
    if not isinstance(wire, dict):
        return wire
    if len(wire) == 1 and (key := next(iter(wire))) in _FORMS:
        return _FORMS[key](wire[key])
    return {key: decoded(item) for key, item in wire.items()}


def bound(wire, expected=None, names=NAMES):
    report = Report()
    return bind_value(decoded(wire), NOWHERE, scope_of(names), report, expected), report


def called(input_schema, args, supplied=()):
    report, spec = Report(), ToolSpec(name="send", input_schema=input_schema)
    return bind_arguments(decoded(args), NOWHERE, spec, scope_of(), report, supplied=supplied), report


def codes(diagnostics):
    return [diagnostic.code for diagnostic in diagnostics]
