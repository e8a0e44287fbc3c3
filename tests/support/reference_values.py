"""Values for the reference interpreter, by plain QuickJS and plain Jinja. It reads only what `plans()` writes."""

import functools
import json
import re

import jinja2
import quickjs

STRING = r'"(?:[^"\\]|\\.)*"'
KEY = rf"\.(\w+)|\[(\d+|{STRING})\]"
PATH = re.compile(rf"(?P<root>[A-Za-z_]\w*)(?P<keys>(?:{KEY})*)")
NAME = re.compile(rf"(?:\.\.\.)?steps\[({STRING})\]|{STRING}|(?<![\w.])([A-Za-z_]\w*)|\.\.\.([A-Za-z_]\w*)")
# As bare words these are never a plan's names.
WORDS = {"true", "false", "if", "else"}
AS_JSON = """(_, v) => {
  if (v === undefined || (typeof v === "number" && !isFinite(v))) throw new Error("not JSON");
  return v;
}"""


class Failure(Exception):
    pass


def special(value):
    if isinstance(value, dict) and len(value) == 1:
        ((key, held),) = value.items()
        if key in ("$ref", "$expr", "$template", "$literal"):
            return key, held
    return None, None


def names_in(value):
    form, held = special(value)
    if form == "$ref":
        return {held, PATH.fullmatch(held)["root"]} if PATH.fullmatch(held) else {held}
    if form in ("$expr", "$template"):
        found = NAME.findall(held)
        return {json.loads(quoted) for quoted, _, _ in found if quoted} | {
            a or b for _, a, b in found
        } - WORDS
    if form is None and isinstance(value, dict | list):
        return set().union(*map(names_in, value.values() if isinstance(value, dict) else value))
    return set()


def evaluate(value, names):
    form, held = special(value)
    if form == "$literal":
        return held
    if form == "$ref":
        return names[held] if held in names else follow(held, names)
    if form == "$expr":
        return expression(held, names)
    if form == "$template":
        return render(held, names)
    if isinstance(value, dict):
        return {key: evaluate(item, names) for key, item in value.items()}
    return [evaluate(item, names) for item in value] if isinstance(value, list) else value


def evaluate_condition(text, names):
    value = expression(text, names)
    if not isinstance(value, bool):
        raise Failure
    return value


def follow(text, names):
    path = PATH.fullmatch(text)
    value = names if path["root"] == "steps" else names[path["root"]]
    for word, index in re.findall(KEY, path["keys"]):
        value = member(value, word or json.loads(index))
    return value


def member(value, key):
    if isinstance(value, list) and key == "length":
        return len(value)
    try:
        return value[key]
    except (LookupError, TypeError):
        raise Failure from None


def expression(text, names):
    if PATH.fullmatch(text) and text not in WORDS:
        return follow(text, names)
    visible = {name: names[name] for name in (*names_in({"$expr": text}), "$") if name in names}
    declared = "".join(
        f"const {name} = steps.{name};"
        for name in visible
        if re.search(rf"(?<![\w\"]){re.escape(name)}(?![\w\"])", text)
        and (name.isidentifier() or name == "$")
    )
    try:
        code = (
            f"(steps => {{ {declared} return JSON.stringify(({text}), {AS_JSON}); }})({json.dumps(visible)})"
        )
        return json.loads(javascript().eval(code))
    except quickjs.JSException as error:
        assert "SyntaxError" not in str(error), code
        raise Failure from None


@functools.cache
def javascript():
    return quickjs.Context()


class Templates(jinja2.Environment):
    def getattr(self, value, key):
        return member(value, key)

    getitem = getattr


def as_json(value):
    return json.dumps(value, ensure_ascii=False)


TEMPLATES = Templates(finalize=lambda value: value if isinstance(value, str) else as_json(value))
TEMPLATES.filters["tojson"] = as_json


def render(text, names):
    return TEMPLATES.from_string(text).render(names | {"steps": names})
