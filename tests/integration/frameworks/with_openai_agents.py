from agents import Agent, RunConfig, Runner, function_tool
from agents.mcp import MCPServerStdio
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call

MOST_TURNS = 20


def model_of(script):
    def reply(request):
        offered = {tool.name: (tool.description, tool.params_json_schema) for tool in request.tools}
        result = request.input[-1].get("output")
        if isinstance(result, list):
            result = "".join(part["text"] for part in result)
        call = script.reply(offered, result)
        return [function_call(*call, call_id=f"call-{script.turns}") if call else assistant_message("Done.")]

    return ScriptedModel([ModelStep.respond(reply)] * MOST_TURNS)


async def run(script, **tools):
    agent = Agent(name="clerk", model=model_of(script), **tools)
    await Runner.run(agent, "Go.", max_turns=MOST_TURNS, run_config=RunConfig(tracing_disabled=True))


async def over_functions(script, functions):
    await run(script, tools=[function_tool(function, strict_mode=False) for function in functions])


async def over_mcp(script, server):
    async with MCPServerStdio(server, client_session_timeout_seconds=60) as gateway:
        await run(script, mcp_servers=[gateway])
