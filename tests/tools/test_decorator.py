"""`@tool`: what it accepts, its options and its docstrings."""

import functools
import inspect

import anyio
import pytest

from pacc_runtime import RegexGuardrail, Tool, ToolContext, ToolError, tool
from pacc_runtime.errors import UsageError
from pacc_runtime.tools.spec import ToolSpec


def pay(order: int, amount: float = 1) -> str:
    """Pay an order."""
    return f"{order}:{amount}"


def test_a_tool_stays_a_function():
    made = tool(pay)
    assert (made(1, amount=2), made.__name__, made.__doc__) == ("1:2", "pay", "Pay an order.")
    assert inspect.signature(made) == inspect.signature(pay)
    assert (made.spec.effect, made.spec.declared_effect, made.is_async) == ("write", None, False)


def test_options_reach_the_spec_and_survive_storage():
    plain = {"name": "a.b", "description": "D", "idempotent": True, "approval": True, "retries": 2}
    plain |= {"timeout": 0.5, "concurrency": 3, "untrusted": True}
    spec = tool(effect="read", key="order", guarded=["amount"], guardrails=[RegexGuardrail("x")], **plain)(
        pay
    ).spec
    assert {name: getattr(spec, name) for name in plain} == plain
    assert (spec.effect, spec.key, spec.guarded) == ("read", ("order",), ("amount",))
    assert ToolSpec.from_dict(spec.to_dict()) == spec


def test_with_options_changes_a_copy_and_keeps_the_rest():
    first = tool(pay, retries=1, timeout=2, approval=lambda args: True)
    second = first.with_options(timeout=None, approval=False)
    assert (second.spec.retries, second.spec.timeout, second.checks) == (1, None, {})
    assert (first.spec.timeout, list(first.checks)) == (2, ["approval"])


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"effect": "reed"}, "`pure`, `read`, `write`"),
        ({"retrys": 1}, "Did you mean `retries`?"),
        ({"retries": -1}, "from 0 up"),
        ({"retries": True}, "a whole number"),
        ({"timeout": float("nan")}, "seconds"),
        ({"concurrency": 0}, "from 1 up"),
        ({"name": ""}, "text"),
        ({"approval": "no"}, "a function"),
        ({"key": ["ordr"]}, "Did you mean `order`?"),
        ({"guarded": ["to"]}, "not a parameter"),
        ({"guardrails": ["secret"]}, "`RegexGuardrail`"),
        ({"input_schema": {"type": "string"}}, "an object"),
        ({"input_schema": {"properties": {"amount": {}}}}, "leaves out the parameter `order`"),
        ({"input_schema": {"properties": {"order": {}, "x": {}}}}, "names `x`"),
        ({"output_schema": {"type": "strng"}}, "`string`"),
        ({"output_schema": {"const": object()}}, "JSON values"),
    ],
)
def test_a_bad_option_is_named(options, said):
    with pytest.raises(UsageError) as caught:
        tool(**options)(pay)
    assert said in str(caught.value)


def spread(*values): ...


def generate():
    yield 1


@pytest.mark.parametrize(
    ("function", "said"),
    [(spread, "*values"), (generate, "generator"), (lambda: 1, "needs a name"), ("pay", "keywords")],
)
def test_what_cannot_be_a_tool(function, said):
    with pytest.raises(UsageError) as caught:
        tool(function)
    assert said in str(caught.value)


def test_a_given_schema_is_normalised_and_excuses_unreadable_hints():
    @tool(input_schema={"type": "dict", "properties": {"data": {"type": "str"}}})
    def send(data: bytes):
        return data

    assert send.spec.input_schema == {"type": "object", "properties": {"data": {"type": "string"}}}
    assert send.invoke({"data": "x"}, None) == "x"


def test_the_context_is_hidden_even_from_an_open_schema(tmp_path):
    @tool
    def where(ctx: ToolContext, a=1, b=2, /, **more: int):
        return ctx.workdir, a, b, more

    schema, context = where.spec.input_schema, ToolContext(workdir=tmp_path)
    assert (list(schema["properties"]), schema["additionalProperties"]) == (["a", "b"], {"type": "integer"})
    assert where.takes_context
    assert where.invoke({"b": 5, "c": 3.0}, context) == (tmp_path, 1, 5, {"c": 3})
    with pytest.raises(ToolError, match="`ctx`"):
        where.invoke({"ctx": 1}, context)


class Counter:
    start = 10

    @tool(effect="read")
    def marked(self, n: int):
        return self.start + n

    @tool
    @classmethod
    def of_class(cls, n: int):
        return cls.start + n

    @tool
    @staticmethod
    def static(n: int):
        return 10 + n

    def plain(self, n: int):
        return self.start + n

    def __call__(self, n: int):
        return self.start + n


@pytest.mark.parametrize(
    "made",
    [
        Counter().marked,
        Counter().marked.with_options(retries=1),
        Counter.of_class,
        Counter().static,
        tool(Counter().plain),
        tool(Counter()),
        tool(functools.partial(lambda n, secret: n + secret, secret=10), name="partial"),
    ],
)
def test_methods_objects_and_partials(made):
    assert list(made.spec.input_schema["properties"]) == ["n"]
    assert made(1) == made.invoke({"n": 1}, None) == 11


async def double(n: int):
    return 2 * n


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
@pytest.mark.parametrize(
    "function",
    [
        double,
        functools.partial(double),
        functools.wraps(double)(lambda n: double(n)),
        functools.wraps(double)(lambda n: anyio.run(double, n)),
    ],
)
def test_async_tools_even_behind_a_plain_wrapper(function, backend):
    async def call():
        return await tool(function).invoke({"n": 2}, None)

    assert tool(function).is_async
    assert anyio.run(call, backend=backend) == 4


def test_a_tool_from_a_spec():
    spec = ToolSpec(name="remote", input_schema={"type": "dict", "properties": {"xs": {}}}, retries=1)
    made = Tool.from_spec(spec, lambda arguments, context: (arguments["xs"].pop(), context))
    made, given = made.with_options(effect="read", key=["xs"]), {"xs": [1]}
    assert (made.spec.name, made.spec.retries, made.spec.effect) == ("remote", 1, "read")
    assert (made.invoke(given, "context"), given) == ((1, "context"), {"xs": [1]})


@pytest.mark.parametrize(
    "docstring",
    [
        "Find it.\n\nArgs:\n    city (str): Where\n        to look.\n\nReturns:\n    A place.",
        "Find it.\n\nParameters\n----------\ncity : str\n    Where to look.\n\n"
        "Returns\n-------\nstr\n    A place.",
        "Find it.\n\n:param city: Where to look.\n:returns: A place.",
    ],
)
def test_docstring_styles(docstring):
    def find(city: str): ...

    find.__doc__ = docstring.replace("\n", "\n    ")
    spec = tool(find).spec
    assert spec.description.startswith("Find it.\n\n") and spec.description.endswith("A place.")
    assert "city" not in spec.description
    assert spec.input_schema["properties"]["city"]["description"] == "Where to look."


@pytest.mark.parametrize(
    "docstring",
    [
        "Find it.\n\nRules:\n    Never twice.",
        "Find it.\n\nRules:\n    Never twice.\n\nArgs:\n    city: Where.",
        "Find it.\n\nArgs:\n    city: Where.\n\nNote:\n    Never twice.",
        "Find it.\n\nArgs:\n    city: Where.\n\nNever twice.",
        "Find it.\n\nExample:\n    Never twice.",
        "Find it.\n\nParameters\n----------\ncity : str\n    Where.\n\nNotes\n-----\nNever twice.",
    ],
)
def test_no_instruction_in_a_docstring_is_lost(docstring):
    def find(city: str): ...

    find.__doc__ = docstring.replace("\n", "\n    ")
    assert "Never twice." in tool(find).spec.description
