"""A run on Temporal, from outside: every request that a client makes, and what its failure means."""

import asyncio
import contextlib
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from typing import cast

from temporalio import exceptions
from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.client import Client, WorkflowExecutionStatus, WorkflowFailureError, WorkflowQueryFailedError
from temporalio.common import WorkflowIDReusePolicy
from temporalio.service import RPCError, RPCStatusCode

from pacc_runtime.drivers.temporal import messages
from pacc_runtime.drivers.temporal.messages import Encoded, Listed, Page, Run, RunEnd, Start
from pacc_runtime.errors import RunExists, RunNotFound, UsageError
from pacc_runtime.journal.journal import RunStatus, RunSummary
from pacc_runtime.machine.machine import FORMAT
from pacc_runtime.values import Json, shorten, well_formed

_WORKFLOW_ID_PREFIX = "pacc-"

_RPC_TIMEOUT = timedelta(seconds=15)
_SECONDS_FOR_A_WORKER_TO_APPEAR = 5
_NO_ANSWER = (RPCStatusCode.DEADLINE_EXCEEDED, RPCStatusCode.CANCELLED, RPCStatusCode.FAILED_PRECONDITION)
_TRANSIENT = (*_NO_ANSWER, RPCStatusCode.UNAVAILABLE, RPCStatusCode.RESOURCE_EXHAUSTED, RPCStatusCode.UNKNOWN)
_STATUSES: dict[WorkflowExecutionStatus | None, RunStatus] = {
    WorkflowExecutionStatus.RUNNING: "running",
    WorkflowExecutionStatus.COMPLETED: "completed",
    WorkflowExecutionStatus.FAILED: "failed",
    WorkflowExecutionStatus.TERMINATED: "failed",
    WorkflowExecutionStatus.CANCELED: "cancelled",
}


class Unanswered(UsageError):
    """The server or the workers did not answer, but may yet."""


class RemoteRun:
    def __init__(self, client: Client, run_id: str) -> None:
        self.id = run_id
        self._client = client
        self._handle = client.get_workflow_handle(_WORKFLOW_ID_PREFIX + well_formed(run_id))

    async def start(self, run: Run, task_queue: str, title: str | None, scope: str | None) -> None:
        for queue in dict.fromkeys((task_queue, *run["routes"].values())):
            await self._need_workers(queue)
        reuse = WorkflowIDReusePolicy
        # It outlives continue-as-new, as a workflow's start time does not.
        memo = {
            "title": title and shorten(title, 200),
            "began": datetime.now(UTC).isoformat(),
            "scope": scope,
        }
        if await self._try_to_start(run, task_queue, memo, reuse.REJECT_DUPLICATE):
            return
        # A run that its workers turned away never began, so its id is still free.
        is_free = (await self.describe())[1] and (await self.ending())["status"] == "rejected"
        if not (
            is_free and await self._try_to_start(run, task_queue, memo, reuse.ALLOW_DUPLICATE_FAILED_ONLY)
        ):
            raise RunExists(f"There is already a run `{self.id}`. Resume it, or choose another id.")

    async def has_workers(self, task_queue: str) -> bool:
        """Temporal remembers a worker for some minutes after its death."""
        request = DescribeTaskQueueRequest(
            namespace=self._client.namespace,
            task_queue=TaskQueue(name=task_queue),
            task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW,
        )
        with _explained(self._client):
            reply = await self._client.workflow_service.describe_task_queue(request, timeout=_RPC_TIMEOUT)
        return bool(reply.pollers)

    async def definition(self) -> Run:
        with _explained(self._client, self.id):
            async for event in self._handle.fetch_history_events(page_size=1, rpc_timeout=_RPC_TIMEOUT):
                started = event.workflow_execution_started_event_attributes
                if started.workflow_type.name in messages.WORKFLOWS.values():
                    start: Start = (await self._client.data_converter.decode(started.input.payloads))[0]
                    return start["run"]
                break
        raise UsageError(f"The workflow `{self._handle.id}` is not a run of pacc.")

    async def describe(self) -> tuple[datetime, bool]:
        """When the run began, and whether it has ended."""
        with _explained(self._client, self.id):
            found = await self._handle.describe(rpc_timeout=_RPC_TIMEOUT)
            memo = await found.memo()
        still_open = (WorkflowExecutionStatus.RUNNING, WorkflowExecutionStatus.CONTINUED_AS_NEW)
        return _began(memo, found.start_time), found.status not in still_open

    async def ending(self) -> RunEnd:
        """Waits for it."""
        try:
            with _explained(self._client, self.id):
                ending: RunEnd = await self._handle.result()
                return ending
        except WorkflowFailureError as error:
            cause = error.cause
        if isinstance(cause, exceptions.ApplicationError) and cause.details:
            return cast(RunEnd, cause.details[0])
        if isinstance(cause, exceptions.CancelledError):
            return RunEnd(status="cancelled", fault=None, log=None)
        message = f"Temporal ended the run: {shorten(str(cause), 300).rstrip('.')}."
        if "exceeds limit" in message:
            message += " Give the client and every worker the same `--temporal-store`."
        return RunEnd(status="failed", fault=("terminated", message), log=None)

    async def read_log(self, since: int) -> Page:
        with _explained(self._client, self.id):
            try:
                page: Page = await self._handle.query(messages.READ_LOG, since, rpc_timeout=_RPC_TIMEOUT)
                return page
            except WorkflowQueryFailedError as error:
                raise Unanswered(f"The worker cannot read the run `{self.id}`: {error.message}") from None
            except RPCError as error:
                if error.status not in _NO_ANSWER:
                    raise
            task_queue = (await self._handle.describe(rpc_timeout=_RPC_TIMEOUT)).task_queue
        raise Unanswered(no_worker(task_queue))

    async def decide(self, call: str, outcome: Encoded) -> None:
        with _explained(self._client), self._while_open():
            await self._handle.signal(messages.DECIDE, args=[call, outcome], rpc_timeout=_RPC_TIMEOUT)

    async def send_event(self, event: Encoded) -> bool:
        """False if the run has ended."""
        with _explained(self._client), self._while_open():
            await self._handle.signal(
                messages.SEND_EVENT, args=[event, time.time()], rpc_timeout=_RPC_TIMEOUT
            )
            return True
        return False

    async def watch(self, on_change: Callable[[], object]) -> None:
        """Until the present execution closes. It needs no worker, and costs none anything."""
        with _explained(self._client, self.id):
            async for event in self._handle.fetch_history_events(wait_new_event=True):
                if event.HasField("workflow_task_completed_event_attributes"):
                    on_change()

    async def cancel(self, undo: bool) -> None:
        with _explained(self._client), self._while_open():
            if undo:
                await self._handle.signal(messages.UNDO, rpc_timeout=_RPC_TIMEOUT)
            await self._handle.cancel(rpc_timeout=_RPC_TIMEOUT)

    async def _need_workers(self, task_queue: str) -> None:
        deadline = time.monotonic() + _SECONDS_FOR_A_WORKER_TO_APPEAR
        while not await self.has_workers(task_queue):
            if time.monotonic() > deadline:
                raise UsageError(f"{no_worker(task_queue)} Nothing has run.")
            await asyncio.sleep(0.1)

    async def _try_to_start(
        self, run: Run, task_queue: str, memo: Json, reuse: WorkflowIDReusePolicy
    ) -> bool:
        try:
            with _explained(self._client):
                await self._client.start_workflow(
                    messages.WORKFLOWS[FORMAT],
                    Start(run=run),
                    id=self._handle.id,
                    task_queue=task_queue,
                    id_reuse_policy=reuse,
                    memo=memo,
                    rpc_timeout=_RPC_TIMEOUT,
                )
        except exceptions.WorkflowAlreadyStartedError:
            return False
        except Unanswered as error:
            raise Unanswered(f"{error} The run `{self.id}` may have begun: look with `pacc show`.") from None
        return True

    @contextlib.contextmanager
    def _while_open(self) -> Iterator[None]:
        """What is sent to a run that has just ended is dropped, and the caller sees that in its log."""
        try:
            yield
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:
                raise


async def list_runs(client: Client, *, only_open: bool = False) -> list[RunSummary]:
    """Newest first."""
    found: dict[str, RunSummary] = {}
    types = ", ".join(f"'{name}'" for name in messages.WORKFLOWS.values())
    condition = "= 'Running'" if only_open else "!= 'ContinuedAsNew'"
    query = f"WorkflowType IN ({types}) AND ExecutionStatus {condition}"
    with _explained(client):
        async for each in client.list_workflows(query, rpc_timeout=_RPC_TIMEOUT):
            memo, run_id = await each.memo(), each.id.removeprefix(_WORKFLOW_ID_PREFIX)
            status, wakes_at = _STATUSES.get(each.status, "interrupted"), None
            listed: Listed | None = memo.get("listed")
            if listed and (status == "running" or listed["status"] == "cancelled"):
                status = listed["status"]
                wakes_at = datetime.fromtimestamp(listed["wakes_at"], UTC) if listed["wakes_at"] else None
            began, title, scope = _began(memo, each.start_time), memo.get("title"), memo.get("scope")
            found.setdefault(run_id, RunSummary(run_id, status, began, title, scope=scope, wakes_at=wakes_at))
    return sorted(found.values(), key=lambda summary: summary.created, reverse=True)


def _began(memo: Json, default: datetime) -> datetime:
    return datetime.fromisoformat(memo["began"]) if "began" in memo else default


def no_worker(task_queue: str) -> str:
    return f"No worker answers on the task queue `{task_queue}`. Start one with `pacc worker`."


@contextlib.contextmanager
def _explained(client: Client, run_id: str | None = None) -> Iterator[None]:
    try:
        yield
    except RPCError as error:
        server, reason = client.service_client.config.target_host, shorten(error.message, 300).rstrip(".")
        if error.status == RPCStatusCode.NOT_FOUND and run_id is not None and "amespace" not in reason:
            raise RunNotFound(
                f"There is no run `{run_id}` in the namespace `{client.namespace}` of Temporal at {server}."
            ) from None
        if error.status in _TRANSIENT:
            raise Unanswered(f"The Temporal server at {server} does not answer: {reason}.") from None
        raise UsageError(f"The Temporal server at {server} refused a request: {reason}.") from None
