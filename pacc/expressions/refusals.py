"""Why an expression leaves the subset, and what to write instead."""

from pacc.expressions import subset
from pacc_runtime.suggest import nearest, suggestion
from pacc_runtime.values import shorten

# The names that mean something of JavaScript's, or `steps`, unless the plan declares them.
GLOBALS = frozenset(
    name.partition(".")[0]
    for name in (*subset.FUNCTIONS, *subset.CONSTANTS, *subset.REFUSED_GLOBALS, "steps")
)

STRAY_FUNCTION = (
    "An arrow function can stand only as the callback of a method such as `map`, `filter` or `sort`."
)
BAD_PARAMETER = "An arrow function's parameter is a name, or a list or an object of names."


def of_built_in(name: str) -> str:
    """For a global that is refused, or that is used in a way that it cannot be."""
    if name == "steps":
        return '`steps` needs an id written out, as in `steps["my-id"]`.'
    if name in subset.REFUSED_GLOBALS:
        return f"`{name}` is not allowed: {subset.REFUSED_GLOBALS[name]}."
    if name in subset.CONSTANTS:
        return f"`{name}` is not a function."
    if name in subset.FUNCTIONS:
        return f"`{name}` is a function. Call it, or give it to a method such as `map`."
    if name in subset.NAMESPACES:
        return f"`{name}` is not a value. Use one of its functions."
    prefix = name.partition(".")[0] + "."
    members = sorted(
        known.removeprefix(prefix)
        for known in subset.FUNCTIONS | subset.CONSTANTS
        if known.startswith(prefix)
    )
    advice = suggestion(name.removeprefix(prefix), members, f"members of `{prefix[:-1]}`")
    return f"`{shorten(name)}` is not available.{advice}"


def of_field(key: str) -> str:
    return f'`.{key}` is not allowed. To read a field of that name in your data, write `["{key}"]`.'


def of_method(name: str, on_new_value: bool) -> str | None:
    if name in subset.MUTATORS and not (on_new_value and name in subset.METHODS):
        return f"`{name}` is not allowed, since an expression changes nothing. Use {subset.MUTATORS[name]}."
    if name in subset.METHODS:
        return None
    if name in ("length", "size", "len", "count"):
        return f"There is no method `{name}`. The length of a list or a text is `.length`, without brackets."
    hint = subset.METHOD_HINTS.get(name)
    advice = f" Did you mean `{hint}`?" if hint else suggestion(name, sorted(subset.METHODS))
    return f"There is no method `{shorten(name)}` in expressions.{advice}"


def of_function(name: str) -> str:
    by_last_part = {known.rpartition(".")[2]: known for known in sorted(subset.FUNCTIONS, reverse=True)}
    by_last_part |= {"len": "x.length", "str": "String", "int": "parseInt", "float": "Number"}
    match = nearest(name, by_last_part)
    close = match is not None and abs(len(match) - len(name)) <= 1 and match[0].lower() == name[:1].lower()
    advice = f" Did you mean `{by_last_part[match]}`?" if match and close else ""
    shown = shorten(name)
    return (
        f"`{shown}` is not a built-in function.{advice} "
        "A tool takes named arguments and is a step of its own, "
        f"as in `step result = {shown}(name: value)`."
    )
