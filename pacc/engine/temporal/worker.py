"""Runs a Temporal worker, and checks that it has the tools, models and folder that each run needs."""

import asyncio
import json
import os
import socket
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

import attrs
from temporalio.client import Client

from pacc.analysis.phrases import counted
from pacc.engine.deploys import differences, is_given_folder, refusal
from pacc.engine.header import Header
from pacc.engine.models import Models
from pacc.engine.options import WorkerOptions
from pacc.engine.prepare import working_folder
from pacc.engine.remaining import Remaining, remaining_of
from pacc.engine.temporal.client import codec_of, connect, need_asyncio
from pacc.engine.temporal.settings import Temporal, task_queue_of
from pacc.toolsources.catalogue import AnyTool, Catalogue, resources_of
from pacc_runtime.drivers.performer import Performer, Surroundings
from pacc_runtime.drivers.policy import DEFAULT_GRACE, DEFAULT_MAX_IN_FLIGHT
from pacc_runtime.drivers.temporal.codec import Codec, in_thread
from pacc_runtime.drivers.temporal.follower import Mirror
from pacc_runtime.drivers.temporal.messages import Needs, Run
from pacc_runtime.drivers.temporal.remote import RemoteRun
from pacc_runtime.drivers.temporal.worker import Host, serve
from pacc_runtime.errors import PaccError, UsageError
from pacc_runtime.machine.machine import Machine
from pacc_runtime.models.endpoint import DEFAULT_URL
from pacc_runtime.models.extras import lack_in, settings_at
from pacc_runtime.models.openai_model import OpenAIModel
from pacc_runtime.models.protocol import Model
from pacc_runtime.threads import handling_signals, use_daemon_threads
from pacc_runtime.values import Json

Notify = Callable[[str], object]

_MAX_KEPT_RUNS = 1_000
_SECONDS_A_REFUSAL_STANDS = 5.0


async def run_worker(engine: Temporal, catalogue: Catalogue, options: WorkerOptions, notify: Notify) -> None:
    need_asyncio()
    # A bad option is refused before any wait for the server.
    host = WorkerHost(catalogue, options, _secrets_of(engine))
    client = await connect(engine)
    host.connect(client, codec_of(engine))
    greeting = (
        f"Serving {counted(len(catalogue.tools), 'tool')} on the task queue `{task_queue_of(engine)}`, "
        f"in the namespace `{client.namespace}` of {client.service_client.config.target_host}."
    )
    try:
        await serve_host(engine, client, host, options, lambda: notify(greeting))
    finally:
        await host.aclose()


def worker_host(
    engine: Temporal, client: Client, catalogue: Catalogue, options: WorkerOptions
) -> "WorkerHost":
    """The caller closes it."""
    host = WorkerHost(catalogue, options, _secrets_of(engine))
    host.connect(client, codec_of(engine))
    return host


async def serve_host(
    engine: Temporal, client: Client, host: Host, options: WorkerOptions, on_ready: Callable[[], object]
) -> None:
    """Until cancelled."""
    task_queue, grace = task_queue_of(engine), options.get("grace")
    # Asked only so that a wrong namespace or key gets a clear error now.
    await RemoteRun(client, "").has_workers(task_queue)
    await serve(
        client,
        task_queue,
        host,
        codec_of(engine),
        max_in_flight=options.get("max_in_flight") or DEFAULT_MAX_IN_FLIGHT,
        grace=DEFAULT_GRACE if grace is None else grace,
        on_ready=on_ready,
    )


def _secrets_of(engine: Temporal) -> tuple[Path, ...]:
    store = codec_of(engine).store
    paths = (engine.tls_ca, engine.tls_cert, engine.tls_key, store and store.folder)
    return tuple(Path(os.path.realpath(path)) for path in paths if path)


def run_worker_blocking(
    engine: Temporal, catalogue: Catalogue, options: WorkerOptions, notify: Notify
) -> None:
    """Until Ctrl-C or SIGTERM. A second one does not wait for the calls in flight."""

    async def run_until_signal() -> None:
        loop = asyncio.get_running_loop()
        use_daemon_threads(loop)
        working = asyncio.create_task(run_worker(engine, catalogue, options, notify))

        def stop(number: int, frame: object) -> None:
            if working.cancelling():
                raise KeyboardInterrupt
            loop.call_soon_threadsafe(notify, "Stopping once the calls in flight have ended.")
            loop.call_soon_threadsafe(working.cancel)

        with handling_signals(stop):
            await asyncio.wait([working])
        if not working.cancelled():
            working.result()

    asyncio.run(run_until_signal())


class Owner(NamedTuple):
    """Whom a run is for. It comes from the header, so that the history does not repeat it with each call."""

    values: dict[str, Json]
    scope: str | None


@attrs.define
class _Verdict:
    lock: asyncio.Lock = attrs.Factory(asyncio.Lock)
    # The run's own, once they are known.
    routes: dict[str, str] | None = None
    owner: Owner = attrs.Factory(lambda: Owner({}, None))
    # By task queue. None is the run's own queue.
    admitted: set[str | None] = attrs.Factory(set)
    refused: dict[str | None, tuple[float, PaccError]] = attrs.Factory(dict)


class Admissions:
    """Judges once for each run whether this worker's tools can finish it, from the header and log that Temporal has.

    A run's needs only shrink, so an admission stands. A refusal is kept briefly, for the other calls in flight.
    """

    def __init__(self, client: Client, codec: Codec, tools: Mapping[str, AnyTool]) -> None:
        self._client = client
        self._codec = codec
        self._tools = tools
        # By nonce.
        self._verdicts: dict[str, _Verdict] = {}

    async def admit(self, needs: Needs, *, is_new: bool) -> Owner:
        context, tool = needs["context"], next(iter(needs["tools"]), "")
        verdict = self._verdicts.setdefault(context["nonce"], _Verdict())
        if len(self._verdicts) > _MAX_KEPT_RUNS:
            del self._verdicts[next(iter(self._verdicts))]
        async with verdict.lock:
            remote, run = None, None
            if verdict.routes is None:
                remote = RemoteRun(self._client, context["run_id"])
                run = await remote.definition()
                verdict.routes = run["routes"]
            if (queue := verdict.routes.get(tool)) in verdict.admitted:
                return verdict.owner
            if (refused := verdict.refused.get(queue)) and time.monotonic() < refused[0]:
                raise refused[1].with_traceback(None)
            remote = remote or RemoteRun(self._client, context["run_id"])
            try:
                verdict.owner = await self._judge(remote, run or await remote.definition(), queue, is_new)
            except PaccError as error:
                verdict.refused[queue] = time.monotonic() + _SECONDS_A_REFUSAL_STANDS, error
                raise
            verdict.admitted.add(queue)
            return verdict.owner

    async def _judge(self, remote: RemoteRun, run: Run, queue: str | None, is_new: bool) -> Owner:
        header = await in_thread(lambda: Header.from_dict(run["id"], self._codec.unpack(run["header"])))
        among = {name for name in run["needs"]["tools"] if run["routes"].get(name) == queue}
        found = await asyncio.to_thread(
            lambda: differences(remaining_of(header.runnable), self._tools, among)
        )
        if found and not is_new:
            mirror = Mirror(header.machine(), self._codec)
            while True:
                page = await remote.read_log(mirror.length)
                await in_thread(mirror.add, page)
                if not page["more"]:
                    break
            found = differences(await in_thread(_remaining_in, header, mirror), self._tools, among)
        if found:
            raise refusal(
                f"{_this_worker()} cannot finish the run `{run['id']}`.",
                found,
                "The run needs a worker whose `--tools` fit.",
            )
        return Owner(header.values, header.scope)


def _remaining_in(header: Header, mirror: Mirror) -> Remaining:
    while not (mirror.feed(1.0) or mirror.reader.is_held) and mirror.reader.backlog:
        pass
    return remaining_of(header.runnable, mirror.machine)


class WorkerHost:
    """A worker's own working folder and models stand in for those of a run."""

    def __init__(self, catalogue: Catalogue, options: WorkerOptions, protected: tuple[Path, ...]) -> None:
        available = resources_of(catalogue)
        self._tools = available.tools
        self._protected = (*available.files, *protected)
        self._workdir = working_folder(workdir) if (workdir := options.get("workdir")) else None
        self._base_url = options.get("base_url") or os.environ.get("OPENAI_BASE_URL", "").strip() or None
        self._named = {**available.models, **(options.get("models") or {})}
        self._own_models = Models(options.get("model"), self._named, self._base_url)
        self._adopted: dict[str, OpenAIModel] = {}
        # By nonce.
        self._runs: dict[str, tuple[Performer, Models]] = {}

    def connect(self, client: Client, codec: Codec) -> None:
        self._admissions = Admissions(client, codec, self._tools)

    def machine(self, run_id: str, header: Json) -> Machine:
        return Header.from_dict(run_id, header).machine()

    async def admit(self, needs: Needs, *, is_new: bool) -> Performer:
        return self.performer(needs, await self._admissions.admit(needs, is_new=is_new))

    def performer(self, needs: Needs, owner: Owner) -> Performer:
        context = needs["context"]
        workdir = self._workdir or Path(context["workdir"])
        for name in needs["tools"]:
            if name in self._tools and is_given_folder(self._tools[name]) and not workdir.is_dir():
                raise UsageError(
                    f"{_this_worker()} does not have the run's working folder, `{workdir}`, which `{name}` is given. "
                    "Start it with a `--workdir` of its own."
                )
        if (kept := self._runs.get(context["nonce"])) is None:
            kept = self._runs[context["nonce"]] = self._set_up(context, workdir, owner)
            if len(self._runs) > _MAX_KEPT_RUNS:
                del self._runs[next(iter(self._runs))]
        performer, models = kept
        for model in needs["models"]:
            if models.find(model) is None:
                raise UsageError(f"{_this_worker()} lacks a model. {models.absence(model)}")
        return performer

    async def aclose(self) -> None:
        await self._own_models.aclose()
        for model in self._adopted.values():
            await model.aclose()

    def _set_up(self, context: Json, workdir: Path, owner: Owner) -> tuple[Performer, Models]:
        around = Surroundings(
            run_id=context["run_id"],
            nonce=context["nonce"],
            workdir=workdir,
            # With the journals of local runs.
            protected=(*self._protected, workdir / ".pacc"),
            values=owner.values,
            scope=owner.scope,
        )
        models = self._own_models if context["models"] is None else self._models_for(context["models"])
        return Performer(self._tools, models, around), models

    def _models_for(self, stored: dict[str, Json]) -> Models:
        default = stored["default"]
        default_url = default and default["base_url"]
        wanted: dict[str | None, Json] = {**stored["named"], **({None: default} if default else {})}
        found: dict[str | None, Model | None] = {None: self._own_models.find(None)}
        lacking = []
        for name, settings in wanted.items():
            if name in self._named:
                continue
            if self._base_url and default_url in (None, settings["base_url"]):
                settings = settings_at(self._base_url, settings)
            if own := self._own_models.find(settings["name"]):
                found[name] = own
            elif lack := lack_in(settings, may_read_environment=False):
                lacking.append(
                    (name, settings, f"{lack} Give the worker that model, under `[models]` or in `models=`.")
                )
            else:
                found[name] = self._adopt(settings)
        named = {name: model for name, model in found.items() if name is not None and model}
        models = Models(found[None], named | {name: self._own_models[name] for name in self._named})
        for absent in lacking:
            models.lack(*absent)
        return models

    def _adopt(self, settings: dict[str, Json]) -> Model:
        """Whoever starts a run chooses these settings, so a key goes only to the worker's own server."""
        settings = {option: value for option, value in settings.items() if option != "api_key_env"}
        key = json.dumps(settings, sort_keys=True)
        if key not in self._adopted:
            is_own_server = settings["base_url"] == (self._base_url or DEFAULT_URL)
            self._adopted[key] = OpenAIModel(**settings, api_key=None if is_own_server else "")
        return self._adopted[key]


def _this_worker() -> str:
    return f"The worker {os.getpid()}@{socket.gethostname()}"
