from typing import Any

from fastmcp.client.transports import StdioTransport
from langchain.agents import create_agent
from langchain.mcp import MCPAdapter
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.utils.function_calling import convert_to_openai_function
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

GO = {"messages": [{"role": "user", "content": "Go."}]}


class Model(BaseChatModel):
    script: Any

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **_):
        functions = map(convert_to_openai_function, tools)
        return self.bind(
            offered={each["name"]: (each["description"], each["parameters"]) for each in functions}
        )

    def _generate(self, messages, stop=None, run_manager=None, *, offered):
        last = messages[-1]
        call = self.script.reply(offered, last.text if isinstance(last, ToolMessage) else None)
        calls = [{"name": call[0], "args": call[1], "id": f"call-{self.script.turns}"}] if call else []
        return ChatResult(generations=[ChatGeneration(message=AIMessage("", tool_calls=calls))])


async def over_functions(script, functions):
    await create_agent(Model(script=script), tools=functions).ainvoke(GO)


async def over_mcp(script, server, person=None):
    """The adapter always offers elicitation, and turns each question into an interrupt."""
    thread = {"configurable": {"thread_id": "1"}}
    async with MCPAdapter(StdioTransport(**server, keep_alive=False)) as adapter:
        agent = create_agent(Model(script=script), await adapter.list_tools(), checkpointer=InMemorySaver())
        state = await agent.ainvoke(GO, thread)
        while "__interrupt__" in state:
            (interrupt,) = state["__interrupt__"]
            responses = {
                request["key"]: {"action": "accept", "content": person(request["message"])}
                if person
                else {"action": "cancel"}
                for request in interrupt.value["requests"]
            }
            state = await agent.ainvoke(Command(resume={"responses": responses}), thread)
