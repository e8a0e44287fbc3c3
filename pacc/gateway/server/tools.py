"""The gateway's three functions as MCP tools."""

import json
from collections.abc import Callable, Hashable, Mapping
from functools import cache
from importlib.metadata import version
from typing import Any, NamedTuple

import mcp_types as types
from mcp.server.context import CallNext, HandlerResult, ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.request_state import RequestStateBoundary, RequestStateSecurity
from mcp.shared.exceptions import MCPError

from pacc.gateway.answers import Answer, FoundTools
from pacc.gateway.api import Gateway
from pacc.gateway.server import approvals
from pacc.gateway.server.delivery import Delivery
from pacc.gateway.session import Session
from pacc_runtime import tool
from pacc_runtime.errors import PaccError
from pacc_runtime.suggest import suggestion
from pacc_runtime.values import Schema, shorten

_NAME = "pacc"
_SECONDS_TO_REPLY = 86_400
# A cancellation can cross its answer, so the latest requests are remembered after they end.
_REQUESTS_KEPT = 256


class Caller(NamedTuple):
    """What a transport knows of a request."""

    session: Session
    # What its request ids are unique within. None where a client cancels by closing the connection.
    connection: Hashable | None
    delivery: Delivery


def server_for(gateway: Gateway, caller_of: Callable[[ServerRequestContext], Caller]) -> Server:
    tools = _Tools(gateway, caller_of)
    server = Server(_NAME, version=version("pacc-lang"), on_list_tools=tools.list, on_call_tool=tools.call)
    sealing = RequestStateSecurity.ephemeral(ttl=_SECONDS_TO_REPLY)
    server.middleware += [RequestStateBoundary(sealing, default_audience=_NAME), tools.notice_cancellation]
    return server


class _Tools:
    def __init__(self, gateway: Gateway, caller_of: Callable[[ServerRequestContext], Caller]) -> None:
        self._caller_of = caller_of
        self._specs = {function.__name__: tool(function).spec for function in gateway.functions()}
        self._descriptions = gateway.descriptions
        self._rounds = approvals.Rounds()
        self._latest: dict[tuple[Hashable, str], Delivery] = {}

    async def list(
        self, context: ServerRequestContext, params: types.PaginatedRequestParams | None
    ) -> types.ListToolsResult:
        return types.ListToolsResult(
            tools=[
                types.Tool(
                    name=name,
                    description=self._descriptions[name],
                    input_schema=spec.input_schema,
                    output_schema=_schema_of(FoundTools if name == "find_tools" else Answer),
                    annotations=types.ToolAnnotations(read_only_hint=name == "find_tools"),
                )
                for name, spec in self._specs.items()
            ]
        )

    async def call(
        self, context: ServerRequestContext, params: types.CallToolRequestParams
    ) -> types.CallToolResult | types.InputRequiredResult:
        name, arguments = params.name, params.arguments or {}
        if name not in self._specs:
            message = f"There is no tool `{shorten(name)}`. A plan calls the tools that `find_tools` lists."
            raise MCPError(types.INVALID_PARAMS, message + suggestion(name, self._specs))
        if fault := self._fault_in(name, arguments):
            return _error(fault)
        session, connection, delivery = self._caller_of(context)
        if connection is not None:
            self._latest[connection, str(context.request_id)] = delivery
            if len(self._latest) > _REQUESTS_KEPT:
                del self._latest[next(iter(self._latest))]
        with delivery.scope:
            try:
                if name == "find_tools":
                    return _result(await session.find_tools(**arguments))
                return await _follow_run(context, params, session, delivery, self._rounds)
            except BaseException as error:
                await delivery.lose()
                if isinstance(error, PaccError):
                    return _error(str(error))
                raise
        raise MCPError(types.CONNECTION_CLOSED, "The request ended before its answer.")

    async def notice_cancellation(self, ctx: ServerRequestContext, call_next: CallNext) -> HandlerResult:
        if ctx.method == "notifications/cancelled":
            request = self._caller_of(ctx).connection, str((ctx.params or {}).get("requestId"))
            if (delivery := self._latest.pop(request, None)) is not None:
                await delivery.lose()
        return await call_next(ctx)

    def _fault_in(self, name: str, arguments: Mapping[str, Any]) -> str | None:
        """Only their names. The session checks their values."""
        schema = self._specs[name].input_schema
        for given in arguments:
            if given not in schema["properties"]:
                hint = suggestion(given, schema["properties"], "arguments")
                return f"`{name}` has no argument `{shorten(given)}`.{hint}"
        for needed in schema.get("required", ()):
            if needed not in arguments:
                return f"`{name}` needs the argument `{needed}`."
        return None


async def _follow_run(
    context: ServerRequestContext,
    params: types.CallToolRequestParams,
    session: Session,
    delivery: Delivery,
    rounds: approvals.Rounds,
) -> types.CallToolResult | types.InputRequiredResult:
    """Until it ends, or waits for something that the client's user does not decide."""
    keeps_asking = approvals.can_ask(context)
    if params.request_state is not None:
        run_id, has_decided = await rounds.take_replies(
            session, params.request_state, params.input_responses or {}
        )
        keeps_asking &= has_decided
        answer = await session.get_run(run_id)
    elif params.name == "run_plan":
        answer = await session.run_plan(**(params.arguments or {}))
    else:
        answer = await session.get_run(**(params.arguments or {}))
    delivery.hold(session, answer)
    while keeps_asking and (questions := await approvals.open_questions(session, answer)):
        run_id = answer["run_id"] or ""
        if approvals.asks_in_rounds(context):
            if (asking := rounds.next(params.request_state, run_id, questions)) is not None:
                return asking
            answer["notes"].append(
                "More calls need approval. Call `get_run`, and the user is asked about them."
            )
            break
        keeps_asking = await approvals.ask_now(context, session, run_id, questions)
        answer = await session.get_run(run_id)
        delivery.hold(session, answer)
    return _result(answer)


@cache
def _schema_of(result_type: type) -> Schema | None:
    def give() -> None: ...

    give.__annotations__["return"] = result_type
    return tool(give).spec.output_schema


def _result(value: Mapping[str, Any]) -> types.CallToolResult:
    """As text too, since many clients show their model nothing else."""
    text = types.TextContent(text=json.dumps(value, ensure_ascii=False))
    return types.CallToolResult(content=[text], structured_content=dict(value))


def _error(message: str) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(text=message)], is_error=True)
