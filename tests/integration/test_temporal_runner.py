"""A runner on Temporal, which is its own worker."""

import asyncio

import pytest

import pacc
from integration.temporal_cluster.fixtures import engine_of, module_cluster
from pacc import events
from pacc.testing import ScriptedModel

cluster = module_cluster()

ASK = 'step a = book(kind: "car") undo unbook(id: a)\nstep w = wait "go" as string within "3d"\nstep b = book(kind: w)'
log = []


@pacc.tool
def book(kind: str, context: pacc.ToolContext) -> str:
    log.append(f"+{kind}{context.values.get('user', '')}")
    return kind


@pacc.tool
def unbook(id: str) -> None:
    log.append(f"-{id}")


@pytest.fixture
def host(cluster, request):
    log.clear()

    def host(use, **options):
        async def main():
            engine = engine_of(cluster, request.node.name)
            async with asyncio.timeout(90), pacc.Runner(engine=engine, **options) as runner:
                return await use(runner)

        return asyncio.run(main())

    return host


def test_runs_attach_wait_and_outlive_their_runner(host):
    observed = []

    async def begin(runner):
        handles = [
            await runner.start(ASK, run_id=run_id, scope="t", values={"user": "!"}) for run_id in "aab"
        ]
        assert [handle.is_new for handle in handles] == [True, False, True]
        with pytest.raises(pacc.RunExists, match="its values"):
            await runner.start(ASK, run_id="a", scope="t")
        assert [(await handle.settled()).status for handle in handles] == ["waiting"] * 3

    async def finish(runner):
        handle, seen = await runner.get("a"), []
        async for event in handle.events():
            seen.append(event)
            if isinstance(event, events.CallWaiting):
                assert event.waiting.wakes_at is not None
                assert await runner.signal("a", "go", "van", id="e")
        assert [event async for event in handle.events(after=seen[2])] == seen[3:]
        assert not await runner.signal("a", "go", "van", id="e")
        assert not (await runner.start(ASK, run_id="a", scope="t", values={"user": "!"})).is_new
        await runner.cancel("b", undo=True)
        assert (await (await runner.get("b")).result()).status == "cancelled"
        assert {run.run_id for run in await runner.runs(scope="t")} == {"a", "b"}
        return seen[-1].result, await handle.result()

    host(begin, tools=[book, unbook], on_event=observed.append)
    assert {event.run_id for event in observed} == {"a", "b"}
    told, result = host(finish, tools=[book, unbook])
    assert (told, result.output, log) == (result, "van", ["+car!", "+car!", "+van!", "-car"])


def test_each_agent_keeps_its_own_tools_and_model(host):
    def agent(kind):
        model = ScriptedModel(lambda request: f'step s = sleep "200ms"\nstep b = book(kind: "{kind}")')
        return pacc.Agent(kind, tools=[book], model=model, verify="off")

    async def use(runner):
        handles = [await runner.start(each, "Book it.") for each in (*known, agent("bus"))]
        return [(await handle.result()).output for handle in handles]

    known = [agent("car"), agent("van")]
    assert host(use, tools=[], agents=known) == ["car", "van", "bus"]
