"""Gives the frameworks' real tools to pacc. `test_foreign_tools.py` runs it, and each `check_` is a case."""

import asyncio
import datetime
import functools
from typing import Annotated, TypedDict

import agents
import pydantic
import pydantic_ai
from conductor.ai import agents as conductor
from fastmcp import Client, FastMCP
from langchain.mcp.tools import as_langchain_tool
from langchain_core import tools as lc
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.runnables import RunnableConfig
from langgraph.prebuilt import InjectedState, ToolRuntime
from langgraph.types import Command, interrupt

import pacc

made = []


class Order(pydantic.BaseModel):
    number: int
    day: datetime.date

    @pydantic.field_validator("number")
    @classmethod
    def exists(cls, number):
        if number > 100:
            raise ValueError("no such order")
        return number


class Receipt(TypedDict):
    cents: int


def refund(order: Order, cents: int = 5) -> Receipt:
    """Refunds an order."""
    made.append((order.day.year, cents))
    return {"cents": cents}


async def refund_later(order: Order, cents: int = 5) -> Receipt:
    """Refunds an order."""
    await asyncio.sleep(0)
    return refund(order, cents)


def pay(cents: int):
    """Pays."""
    made.append(cents)


def outcome(call, *tools, **options):
    """The output, or the text of whatever error there was."""
    try:
        result = pacc.run(f"step a = {call}", tools=tools, **options)
    except pacc.PaccError as error:
        return str(error)
    return result.output if result.status == "completed" else f"{result.status}: {result.errors}"


def refused(source, cause):
    try:
        pacc.compile("step a = 1", tools=[source])
    except pacc.UsageError as error:
        assert cause in str(error), error
    else:
        raise AssertionError(f"{source} was accepted")


def check_types_and_validators():
    for adapt in (lc.tool, pydantic_ai.Tool):
        for function in (refund, refund_later):
            made.clear()
            tool = pacc.tool(adapt(function), name="refund")
            assert (tool.spec.description, tool.spec.effect) == ("Refunds an order.", "write")
            assert outcome('refund(order: {number: 1, day: "2024-01-02"})', tool) == {"cents": 5}
            assert "no such order" in outcome('refund(order: {number: 101, day: "2024-01-02"})', tool)
            assert "Did you mean `cents`" in outcome(
                'refund(order: {number: 1, day: "2024-01-02"}, cent: 1)', tool
            )
            assert "Did you mean `cents`" in outcome(
                'refund(order: {number: 1, day: "2024-01-02"})\nstep b = a.cent', tool
            )
            assert made == [(2024, 5)]


def check_every_kind_of_langchain_tool():
    class Sync(lc.BaseTool):
        name: str = "shout"
        description: str = "Shouts."

        def _run(self, text: str, run_manager=None) -> str:
            return text.upper()

        async def _arun(self, text: str):
            raise NotImplementedError

    class Async(Sync):
        def _run(self, text: str):
            raise NotImplementedError

        async def _arun(self, text: str):
            return text.upper()

    @lc.tool("shout", response_format="content_and_artifact")
    def with_artifact(text: str) -> tuple[str, bytes]:
        """Shouts."""
        return text.upper(), b""

    schema = {"type": "object", "properties": {"text": {"type": "string"}}}
    by_schema = lc.StructuredTool(name="shout", args_schema=schema, func=lambda text: text.upper())
    for tool in (Sync(), Async(), with_artifact, by_schema):
        assert outcome('shout(text: "a")', tool) == "A", tool
    oldest = lc.Tool("shout", str.upper, "Shouts.")
    assert pacc.run('step a = shout(tool_input: "a")', tools=oldest).output == "A"


def check_a_handled_error_still_fails():
    def broken() -> str:
        """Fails."""
        raise lc.ToolException("The bank is shut.")

    tool = lc.StructuredTool.from_function(broken, handle_tool_error=True)
    assert outcome("broken()", tool).startswith("failed") and "The bank is shut." in outcome("broken()", tool)
    assert tool.handle_tool_error is True


def check_a_callback_can_refuse():
    class Refuses(BaseCallbackHandler):
        raise_error = True

        def on_tool_start(self, *args, **kwargs):
            raise PermissionError("Not allowed.")

    tool = lc.StructuredTool.from_function(pay, callbacks=[Refuses()])
    assert "Not allowed." in outcome("pay(cents: 1)", tool) and not made


def check_arguments_cannot_pose_as_a_call():
    tool = lc.StructuredTool(name="pay", args_schema={"type": "object"}, func=pay)
    assert "whole call" in outcome('pay(type: "tool_call", id: "1", args: {cents: 9})', tool) and not made


def check_the_config_holds_the_runs_values():
    @lc.tool
    def whoami(config: RunnableConfig) -> str:
        """Says who asked."""
        return config["configurable"]["user"]

    assert outcome("whoami()", whoami, values={"user": "ann"}) == "ann"
    assert "`config`" in outcome('whoami(config: {configurable: {user: "root"}})', whoami)


def check_what_needs_a_langchain_agent():
    def user(user: Annotated[str, lc.InjectedToolArg] = "root"): ...
    def state(state: Annotated[dict, InjectedState("cart")]): ...
    def call_id(call_id: "Annotated[str, lc.InjectedToolCallId]"): ...
    def runtime(runtime: ToolRuntime): ...
    def steers() -> Command: ...

    def asks():
        interrupt("May I?")
        made.append(1)

    def wrap(function, **options):
        return lc.StructuredTool.from_function(function, description="A tool.", **options)

    for function in (user, state, call_id, runtime):
        refused(wrap(function), f"injects its argument `{function.__name__}`")
    refused(wrap(runtime, args_schema=Order), "injects its argument `runtime`")
    refused(wrap(steers), "`Command`")
    refused(wrap(asks), "`interrupt`")
    assert "`interrupt`" in outcome("hidden()", wrap(lambda: asks(), name="hidden")) and not made


def check_langchains_mcp_tools_keep_their_hints():
    server = FastMCP("shop")
    server.tool(lambda: "Hello.", name="inbox", annotations={"readOnlyHint": True})

    async def listed():
        async with Client(server) as client:
            return await as_langchain_tool((await client.list_tools())[0], client)

    tool = pacc.tool(asyncio.run(listed()))
    assert (tool.spec.effect, tool.spec.untrusted) == ("read", True)
    assert outcome("inbox()", tool)[0]["text"] == "Hello."


def check_approvals():
    toolset = pydantic_ai.FunctionToolset([pay], requires_approval=True)
    theirs = conductor.tool(name="pay", approval_required=True)(lambda cents: pay(cents))
    for tool in (pydantic_ai.Tool(pay, requires_approval=True), *toolset.tools.values(), theirs):
        for given in (tool, pacc.tool(tool, effect="read")):
            made.clear()
            outcome("pay(cents: 1)", given, approver=lambda waiting: False)
            outcome("pay(cents: 2)", given, approver=lambda waiting: True)
            assert made == [2]


def check_pydantic_ais_options():
    hints = pydantic_ai.tools.ToolAnnotations(read_only=True, open_world=True)
    spec = pacc.tool(pydantic_ai.Tool(pay, annotations=hints, timeout=3)).spec
    assert (spec.effect, spec.untrusted, spec.timeout) == ("read", True, 3)
    spec = pacc.tool(pydantic_ai.Tool(pay, annotations=hints, sequential=True)).spec
    assert (spec.effect, spec.concurrency) == ("write", 1)

    def year(order: Order) -> pydantic_ai.ToolReturn:
        return pydantic_ai.ToolReturn(order.day.year, metadata=object())

    assert outcome('year(number: 1, day: "2024-01-02")', pydantic_ai.Tool(year)) == 2024
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}}
    assert outcome("twice(n: 2)", pydantic_ai.Tool.from_schema(lambda n: 2 * n, "twice", "", schema)) == 4


def check_what_needs_a_pydantic_ai_agent():
    def with_context(ctx: pydantic_ai.RunContext): ...

    def asks():
        raise pydantic_ai.ApprovalRequired

    refused(pydantic_ai.Tool(with_context), "`RunContext`")
    refused(pydantic_ai.Tool(pay, prepare=lambda ctx, definition: None), "`prepare`")
    refused(pydantic_ai.Tool(pay, args_validator=lambda ctx, cents: None), "`args_validator`")
    refused(pydantic_ai.FunctionToolset([pay]).approval_required(), "collection of tools")
    assert "asks a person" in outcome("asks()", pydantic_ai.Tool(asks))


def check_guardrails_are_added_to_conductors():
    rule = conductor.RegexGuardrail(["13"], position="input", name="unlucky")
    theirs = conductor.tool(name="pay", guardrails=[rule])(lambda cents: pay(cents))
    tool = pacc.tool(theirs, guardrails=[lambda arguments: arguments["cents"] < 100])
    for cents in (13, 200, 7):
        outcome(f"pay(cents: {cents})", tool)
    assert made == [7]


def check_no_wrapper_hides_an_approval():
    @conductor.tool(approval_required=True)
    def theirs(cents: int):
        """Pays."""

    refused(functools.partial(theirs, cents=1), "Give the inner tool")
    refused(lc.tool(theirs), "Give the inner tool")
    refused(pydantic_ai.Tool(pacc.tool(pay, approval=True)), "Give the inner tool")


def check_other_frameworks_are_refused():
    refused(agents.function_tool(pay, needs_approval=True), "`needs_approval` cannot be honoured")
    refused(agents.WebSearchTool(), "pacc cannot run")


if __name__ == "__main__":
    for name, check in list(globals().items()):
        if name.startswith("check_"):
            made.clear()
            check()
            print(name)
