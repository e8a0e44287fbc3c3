"""What the tests on Temporal share."""

import asyncio
from pathlib import Path
from typing import NamedTuple

import pytest
from temporalio.client import Client

from integration.temporal_cluster.cluster import Cluster
from pacc import Temporal

TOOLS = Path(__file__).with_name("tools.py")


class Noted(NamedTuple):
    what: str
    pid: str
    key: str


def module_cluster(**settings):
    """A fixture: a server for one module's tests, whose workers end with it."""

    @pytest.fixture(scope="module")
    def cluster(tmp_path_factory):
        with Cluster(tmp_path_factory.mktemp("temporal"), **settings) as started:
            yield started

    return cluster


def engine_of(cluster, task_queue, **settings):
    return Temporal(address=cluster.address, task_queue=task_queue, **settings)


def noted(folder, what=None):
    """The calls that `tools` have begun in a working folder."""
    log = folder / "calls.log"
    lines = [Noted(*line.split()) for line in log.read_text().splitlines()] if log.exists() else []
    return [line for line in lines if what in (None, line.what)]


def essence(result):
    """As text, so that the order of keys and the difference between 1 and 1.0 count."""
    whole = result if isinstance(result, dict) else result.to_dict()
    return repr([whole[key] for key in ("status", "output", "steps", "errors")])


def with_client(cluster, request):
    async def ask():
        return await request(await Client.connect(cluster.address))

    return asyncio.run(ask())


def histories(cluster, run_id):
    """Of each of the run's executions, oldest first."""

    async def fetch(client):
        found = [await client.get_workflow_handle(f"pacc-{run_id}").fetch_history()]
        while (
            previous := found[0]
            .events[0]
            .workflow_execution_started_event_attributes.continued_execution_run_id
        ):
            found.insert(
                0, await client.get_workflow_handle(f"pacc-{run_id}", run_id=previous).fetch_history()
            )
        return found

    return with_client(cluster, fetch)
