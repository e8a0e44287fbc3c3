from fastmcp.client.transports import StdioTransport
from pydantic_ai import Agent
from pydantic_ai.mcp import MCPToolset
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart, ToolReturnPart
from pydantic_ai.models.function import FunctionModel


def model_of(script):
    async def reply(messages, info):
        offered = {tool.name: (tool.description, tool.parameters_json_schema) for tool in info.function_tools}
        last = messages[-1].parts[-1]
        call = script.reply(offered, last.model_response_str() if isinstance(last, ToolReturnPart) else None)
        return ModelResponse([ToolCallPart(*call) if call else TextPart("Done.")])

    return FunctionModel(reply)


async def over_functions(script, functions):
    await Agent(model_of(script), tools=functions).run("Go.")


async def over_mcp(script, server, person=None):
    async def elicit(message, *_):
        return person(message)

    transport = StdioTransport(**server, keep_alive=False)
    toolset = MCPToolset(transport, init_timeout=60, elicitation_handler=elicit if person else None)
    await Agent(model_of(script), toolsets=[toolset]).run("Go.")
