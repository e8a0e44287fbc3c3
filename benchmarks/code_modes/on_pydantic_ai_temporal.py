"""pydantic-ai's CodeMode on Temporal, which its documentation advises for a run that must outlive its process.

Activities have Temporal's default retry policy. Timeouts are shortened, so that a killed worker is soon noticed.
"""

import asyncio
import os
from datetime import timedelta
from pathlib import Path

from pydantic_ai.capabilities import HandleDeferredToolCalls
from pydantic_ai.durable_exec.temporal import AgentPlugin, PydanticAIPlugin, TemporalDurability
from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.common import WorkflowIDConflictPolicy
from temporalio.worker import Worker

from code_modes import on_pydantic_ai, shop

TIMEOUT = timedelta(seconds=5)


@activity.defn
async def ask_person() -> bool:
    return shop.ask_person()


async def approve(_, requests):
    approved = await workflow.execute_activity(ask_person, start_to_close_timeout=TIMEOUT)
    return requests.build_results(approve_all=approved)


clerk = on_pydantic_ai.clerk(
    HandleDeferredToolCalls(handler=approve),
    TemporalDurability(activity_config={"start_to_close_timeout": TIMEOUT}),
)


@workflow.defn(sandboxed=False)
class Refunds:
    @workflow.run
    async def run(self) -> str:
        return (await clerk.run("Refund the orders.")).output


async def main() -> None:
    job = Path.cwd().name
    client = await Client.connect(os.environ["TEMPORAL_ADDRESS"], plugins=[PydanticAIPlugin()])
    async with Worker(
        client,
        task_queue=job,
        workflows=[Refunds],
        activities=[ask_person],
        plugins=[AgentPlugin(clerk)],
        sticky_queue_schedule_to_start_timeout=timedelta(seconds=1),
        # On a busy machine, starting the sandbox can pass for a deadlock.
        debug_mode=True,
    ):
        await client.execute_workflow(
            Refunds.run, id=job, task_queue=job, id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING
        )


if __name__ == "__main__":
    asyncio.run(main())
    shop.leave()
