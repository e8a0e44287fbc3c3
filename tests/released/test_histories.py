"""The workflow issues the commands that it did in the first release, so that runs begun then can go on."""

import asyncio

from temporalio.client import WorkflowHistory
from temporalio.worker import Replayer

from pacc_runtime.drivers.temporal.workflow import RunWorkflow
from released.stored import load

RUNS = ("loop", "retries", "approval", "replan", "waiting")


def test_the_histories_replay():
    async def histories():
        for run_id in RUNS:
            yield WorkflowHistory.from_json(f"pacc-{run_id}", load(f"histories/{run_id}.json"))

    replayer = Replayer(workflows=[RunWorkflow])
    replayed = asyncio.run(replayer.replay_workflows(histories(), raise_on_replay_failure=False))
    assert replayed.replay_failures == {}
