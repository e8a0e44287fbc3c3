"""Temporal Cloud bills each heartbeat, and a cancellation arrives only in the answer to one."""

import asyncio

import pacc
from integration.temporal_cluster.fixtures import engine_of, module_cluster, with_client

cluster = module_cluster()


def test_a_slow_write_beats_seldom_and_is_still_cancelled(cluster):
    ends, beats = [], set()

    @pacc.tool(effect="write")
    async def endless() -> None:
        """Only a cancellation ends it."""
        try:
            await asyncio.Event().wait()
        finally:
            ends.append("cancelled")

    async def main(client):
        engine = engine_of(cluster, "slow")
        worker = asyncio.create_task(pacc.worker_async(engine, tools=[endless]))
        # Longer than the heartbeat timeout.
        run = asyncio.create_task(
            pacc.run_async("step = endless()", tools=[endless], engine=engine, run_id="slow", timeout=10)
        )
        while not (await asyncio.wait([run], timeout=0.5))[0]:
            if [each async for each in client.list_workflows()]:
                found = (await client.get_workflow_handle("pacc-slow").describe()).raw_description
                beats.update(each.last_heartbeat_time.seconds for each in found.pending_activities)
        assert ends == ["cancelled"]
        worker.cancel()
        await asyncio.wait([worker])
        return await run

    (waiting,) = with_client(cluster, main).waiting

    assert "time limit" in waiting.message
    # One a second would make ten.
    assert 2 <= len(beats - {0}) <= 5
