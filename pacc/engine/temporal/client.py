"""The client's side of the Temporal engine: the connection, the session, and the store.

The workflow and its workers execute a run. A session only starts it or attaches to it, and replays its log on a
machine of its own to get events and the result. So stopping a session detaches from the run, which goes on.
"""

import asyncio
import os
from collections.abc import Coroutine, Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any, TypeVar, Unpack

import attrs
from temporalio.client import Client
from temporalio.converter import DataConverter
from temporalio.envconfig import ClientConfig, ClientConnectConfig
from temporalio.service import TLSConfig

from pacc.engine.header import Header
from pacc.engine.local import LocalStore
from pacc.engine.options import ResumeOptions, RunFilters, StrPath
from pacc.engine.prepare import Launch
from pacc.engine.temporal.settings import Temporal, task_queue_of
from pacc.program import Tools
from pacc.runnable import all_runnables, real_tools
from pacc_runtime.decisions import already_decided, check_decidable
from pacc_runtime.drivers.mailbox import Delivery, has_ended
from pacc_runtime.drivers.policy import DEFAULT_GRACE
from pacc_runtime.drivers.reporter import EventQueue, notify
from pacc_runtime.drivers.temporal.codec import (
    MAX_ENCODED,
    Codec,
    ExplainingConverter,
    Store,
    StoreError,
    TooLarge,
    UsersCodec,
    in_thread,
)
from pacc_runtime.drivers.temporal.follower import Follower, Mirror
from pacc_runtime.drivers.temporal.messages import Needs, Run
from pacc_runtime.drivers.temporal.remote import RemoteRun, list_runs
from pacc_runtime.errors import UsageError
from pacc_runtime.events import RunEnded
from pacc_runtime.journal.entries import History
from pacc_runtime.journal.journal import PlanStore, RunStatus, RunSummary
from pacc_runtime.machine.commands import Outcome
from pacc_runtime.result import Fault, Result, cut_short
from pacc_runtime.threads import DaemonExecutor, asyncio_task
from pacc_runtime.values import Json, shorten

_DEFAULT_ADDRESS = "localhost:7233"
_SECONDS_TO_CONNECT = 10


_T = TypeVar("_T")


async def connect(engine: Temporal) -> Client:
    if engine.client is not None:
        return engine.client
    config = connection_config(engine)
    address = config["target_host"]
    try:
        async with asyncio.timeout(_SECONDS_TO_CONNECT):
            converter = DataConverter(payload_converter_class=ExplainingConverter)
            return await Client.connect(**config, data_converter=converter)
    except TimeoutError:
        reason = f"it was silent for {_SECONDS_TO_CONNECT} seconds"
    except (RuntimeError, ValueError) as error:
        text = str(error)
        reason = "the connection was refused" if "ConnectionRefused" in text else shorten(text, 400)
    raise UsageError(
        f"No Temporal server answers at {address}: {reason}. "
        "Start one, or check `--temporal-address` and the settings of TLS."
    )


def connection_config(engine: Temporal) -> ClientConnectConfig:
    """A setting beats Temporal's environment variables, which beat its profile."""
    try:
        config = ClientConfig.load_client_connect_config()
    except (RuntimeError, ValueError, OSError) as error:
        raise UsageError(f"Temporal's environment variables or profile cannot be used: {error}") from None
    config["target_host"] = engine.address or config.get("target_host") or _DEFAULT_ADDRESS
    if "/" in config["target_host"] or "@" in config["target_host"]:
        raise UsageError("Temporal's address is `HOST:PORT`, and not a URL.")
    if engine.namespace is not None:
        config["namespace"] = engine.namespace
    if engine.api_key_env is not None:
        config["api_key"] = os.environ.get(engine.api_key_env, "").strip()
        if not config["api_key"]:
            raise UsageError(
                f"The variable `{engine.api_key_env}` should hold Temporal's API key, but is not set."
            )
    if engine.tls is False:
        config["tls"] = False
    elif engine.tls or engine.tls_ca or engine.tls_cert or engine.tls_key:
        config["tls"] = _tls(engine, config.get("tls"))
    return config


def codec_of(engine: Temporal) -> Codec:
    """Call it on the loop that will use the client."""
    if engine.store is None:
        return Codec()
    payload_codec = None if engine.client is None else engine.client.data_converter.payload_codec
    return Codec(Store(os.fspath(engine.store), None if payload_codec is None else UsersCodec(payload_codec)))


def _tls(engine: Temporal, inherited: TLSConfig | bool | None) -> TLSConfig:
    tls = inherited if isinstance(inherited, TLSConfig) else TLSConfig()
    tls.server_root_ca_cert = _read(engine.tls_ca) or tls.server_root_ca_cert
    tls.client_cert = _read(engine.tls_cert) or tls.client_cert
    tls.client_private_key = _read(engine.tls_key) or tls.client_private_key
    if bool(tls.client_cert) != bool(tls.client_private_key):
        raise UsageError("A client's certificate takes both `--temporal-tls-cert` and `--temporal-tls-key`.")
    return tls


def _read(path: StrPath | None) -> bytes | None:
    try:
        return None if path is None else Path(path).read_bytes()
    except OSError as error:
        raise UsageError(f"Cannot read {error.filename}: {error.strerror}.") from None


def needs_of(header: Header, stored: dict[str, Json]) -> Needs:
    """What a worker must have to serve the run. `stored` is the header as JSON."""
    models = list(
        dict.fromkeys(name for runnable in all_runnables(header.runnable) for name in runnable.models)
    )
    context = {"run_id": header.run_id, "nonce": header.nonce, "workdir": os.fspath(header.workdir)}
    return Needs(
        context=context | {"models": stored["models"] if models else None},
        # No fingerprint equals this, so a worker of the first release makes none of the run's calls.
        tools=dict.fromkeys(real_tools(header.runnable), f"format {header.format}"),
        models=models,
    )


class TemporalSession:
    # For a run that already exists, it is set once `drive` has found that run.
    header: Header

    def __init__(
        self, engine: Temporal, local: LocalStore, run: Header | str, options: ResumeOptions
    ) -> None:
        self._local = local
        self.options = options
        self.run_id = run if isinstance(run, str) else run.run_id
        self._engine = engine
        self._is_new = isinstance(run, Header)
        self._stopped = asyncio.Event()
        if isinstance(run, Header):
            self.header = run

    async def start(self) -> None:
        """Start the new run, and do not follow it. Raises RunExists if its id is taken."""
        need_asyncio()
        await self._start(RemoteRun(await connect(self._engine), self.run_id), codec_of(self._engine))

    async def drive(self, observer: EventQueue | None = None, *, owns_loop: bool = False) -> Result:
        need_asyncio()
        remote, codec = RemoteRun(await connect(self._engine), self.run_id), codec_of(self._engine)
        if self._is_new:
            run = await self._start(remote, codec)
        else:
            run = await remote.definition()
            self.header = Header.from_dict(self.run_id, await in_thread(codec.unpack, run["header"]))
        follower = Follower(remote, Mirror(self.header.machine(), codec), will_follow=True)
        following = asyncio.create_task(self._follow(follower, run, observer))
        stopping = asyncio.create_task(self._stopped.wait())
        try:
            await asyncio.wait([following, stopping], return_when=asyncio.FIRST_COMPLETED)
        except BaseException:
            notify(observer, RunEnded(Result(run_id=self.run_id, status="cancelled")))
            raise
        finally:
            following.cancel()
            stopping.cancel()
            await asyncio.wait([following, stopping])
        try:
            if not following.cancelled():
                following.result()
        except StoreError as error:
            failure = StoreError(f"{error} The run itself is not affected, and `resume` follows it again.")
            failure.result = cut_short(self.header.present(follower.result()), failure)
            raise failure from None
        result = self.header.present(follower.result())
        try:
            await self._local.save_plans(self.header, result)
        finally:
            notify(observer, RunEnded(result))
        return result

    def stop(self) -> None:
        self._stopped.set()

    def poke(self) -> None:
        """Temporal wakes the run itself."""

    async def _start(self, remote: RemoteRun, codec: Codec) -> Run:
        run = await in_thread(self._definition, codec)
        await remote.start(run, task_queue_of(self._engine), self.header.title, self.header.scope)
        return run

    def _definition(self, codec: Codec) -> Run:
        header, grace = self.header, self.options.get("grace")
        stored = header.to_dict()
        try:
            encoded = codec.pack(stored, store_above=MAX_ENCODED // 4)
        except TooLarge as error:
            raise UsageError(f"The plan, with its inputs, {error}") from None
        needs = needs_of(header, stored)
        return Run(
            id=header.run_id,
            header=encoded,
            needs=needs,
            routes={tool: queue for tool, queue in self._engine.routes.items() if tool in needs["tools"]},
            timeout=header.budget.timeout,
            max_in_flight=header.max_in_flight,
            grace=DEFAULT_GRACE if grace is None else grace,
        )

    async def _follow(self, follower: Follower, run: Run, observer: EventQueue | None) -> None:
        if not self._is_new:
            await follower.patiently(follower.catch_up)
        if observer is not None:
            notify(observer, self.header.started(resumed=not self._is_new))
            if follower.ending is None:
                follower.mirror.report_to(observer)
        if follower.ending is None:
            await follower.follow(self.options.get("approver"), set(run["routes"].values()))


def need_asyncio() -> None:
    if asyncio_task() is None:
        raise UsageError("Temporal's client runs on asyncio only, so this cannot be awaited under trio.")


@attrs.frozen
class _LoadedRun:
    header: Header
    stored_header: Json
    follower: Follower

    def history(self) -> History:
        return History(self.header.run_id, self.stored_header, self.follower.mirror.journal_entries())


@attrs.frozen
class TemporalStore:
    """A `RunStore`. Temporal keeps the runs, and the client's journal keeps the plan store."""

    _engine: Temporal
    _local: LocalStore

    def begin(self, launch: Launch, options: ResumeOptions) -> nullcontext[TemporalSession]:
        return nullcontext(TemporalSession(self._engine, self._local, launch.header, options))

    def take_over(
        self, run_id: str, tools: Tools, options: ResumeOptions, retry_failed: bool
    ) -> nullcontext[TemporalSession]:
        if retry_failed:
            raise UsageError(
                "A failed run on Temporal cannot be retried, since its workflow has closed. Only a local run can. "
                "Start a new run, and give its tools `retries` to outlast an outage."
            )
        return nullcontext(TemporalSession(self._engine, self._local, run_id, options))

    def runs(self, **filters: Unpack[RunFilters]) -> list[RunSummary]:
        async def listed() -> list[RunSummary]:
            only_open = filters.get("status") in ("waiting", "running")
            return await list_runs(await connect(self._engine), only_open=only_open)

        # A memo cannot be searched, and a search attribute would have to be set up in every namespace.
        found = [run for run in _blocking(listed()) if _passes(run, filters)]
        return found[filters.get("offset") or 0 :][: filters.get("limit")]

    def summary(self, run_id: str) -> RunSummary:
        return self.snapshot(run_id)[0]

    def history(self, run_id: str) -> History:
        return _blocking(_find(self._engine, run_id)).history()

    def snapshot(self, run_id: str) -> tuple[RunSummary, History, Result]:
        return _blocking(_snapshot(self._engine, run_id))

    def decide(
        self,
        run_id: str,
        decisions: Mapping[str, Outcome],
        reasons: tuple[str, ...],
        seen: Mapping[str, Json] | None = None,
    ) -> None:
        # No run is retried here, so a call's arguments never change.
        _blocking(_decide(self._engine, run_id, decisions, reasons))

    def decisions(self, run_id: str) -> dict[str, Outcome]:
        # A decision is a signal, which is in the history from the moment that it arrives.
        return {}

    def cancel_request(self, run_id: str) -> bool | None:
        # As for a decision.
        return None

    def kept_events(self, run_id: str, history: History) -> list[Delivery]:
        return _blocking(_find(self._engine, run_id)).follower.mirror.reader.waits.kept()

    def signal(self, run_id: str, name: str, value: Json, id: str | None, by: str | None = None) -> bool:
        return _blocking(_signal(self._engine, run_id, name, value, id, by))

    def cancel(self, run_id: str, undo: bool) -> None:
        _blocking(_cancel(self._engine, run_id, undo))

    def delete(self, run_id: str) -> None:
        raise UsageError("Temporal deletes a run itself, at the end of its namespace's retention period.")

    def plan_store(self) -> PlanStore:
        return self._local.plan_store()


def _passes(run: RunSummary, filters: RunFilters) -> bool:
    search = (filters.get("search") or "").casefold()
    return (
        filters.get("scope", run.scope) == run.scope
        and filters.get("status") in (None, run.status)
        and any(search in text.casefold() for text in (run.run_id, run.title or ""))
    )


async def _snapshot(engine: Temporal, run_id: str) -> tuple[RunSummary, History, Result]:
    found = await _find(engine, run_id)
    follower, result = found.follower, found.follower.result()
    stopped: RunStatus = "running" if follower.ending is None else "cancelled"
    status = stopped if result.status == "cancelled" or result.status == "rejected" else result.status
    if follower.trouble:
        result = attrs.evolve(result, warnings=(*result.warnings, Fault("held", follower.trouble)))
    created, _ = await follower.remote.describe()
    wakes_at = min((each.wakes_at for each in result.waiting if each.wakes_at), default=None)
    summary = RunSummary(
        run_id, status, created, found.header.title, scope=found.header.scope, wakes_at=wakes_at
    )
    return summary, found.history(), result


async def _decide(
    engine: Temporal, run_id: str, decisions: Mapping[str, Outcome], reasons: tuple[str, ...]
) -> None:
    found = await _find(engine, run_id)
    follower, mirror = found.follower, found.follower.mirror
    waiting = {} if follower.ending else {each: q.reason for each, q in mirror.questions().items()}
    for call in decisions:
        check_decidable(run_id, call, reasons, waiting, mirror.decisions)
    for call, decision in decisions.items():
        await follower.decide(call, decision)
    await follower.patiently(follower.catch_up)
    for call, decision in decisions.items():
        if call not in mirror.decisions:
            raise UsageError(f"The run `{run_id}` ended before the decision on `{call}` reached it.")
        if (first := mirror.decisions[call]) != decision or _who(first) != _who(decision):
            raise already_decided(run_id, call)


def _who(decision: Outcome) -> str | None:
    return None if decision.attribution is None else decision.attribution.by


async def _signal(
    engine: Temporal, run_id: str, name: str, value: Json, event_id: str | None, by: str | None
) -> bool:
    found = await _load(engine, run_id)
    if found.header.format < 2:
        raise UsageError(f"The run `{run_id}` was begun by the first release, so it has no `wait`.")
    return await found.follower.send_event(name, value, event_id, by)


async def _cancel(engine: Temporal, run_id: str, undo: bool) -> None:
    remote = RemoteRun(await connect(engine), run_id)
    await remote.definition()
    if not (await remote.describe())[1]:
        await remote.cancel(undo)
    elif (status := (await remote.ending())["status"]) != "cancelled":
        raise has_ended(run_id, status, "it cannot be cancelled")
    elif undo and (await _find(engine, run_id)).follower.mirror.machine.cancellation != "undo":
        raise UsageError(f"The run `{run_id}` has been cancelled without `undo`, and that stands.")


async def _find(engine: Temporal, run_id: str) -> _LoadedRun:
    found = await _load(engine, run_id)
    await found.follower.catch_up()
    return found


async def _load(engine: Temporal, run_id: str) -> _LoadedRun:
    """Without its log."""
    remote, codec = RemoteRun(await connect(engine), run_id), codec_of(engine)
    stored = await in_thread(codec.unpack, (await remote.definition())["header"])
    header = Header.from_dict(run_id, stored)
    return _LoadedRun(header, stored, Follower(remote, Mirror(header.machine(), codec)))


def _blocking(request: Coroutine[Any, Any, _T]) -> _T:
    """On a thread, since the caller's own may have an event loop."""
    answer: _T = DaemonExecutor().submit(asyncio.run, request).result()
    return answer
