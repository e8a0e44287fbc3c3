"""Runs a Temporal worker, and checks that it has the tools, models and folder that each run needs."""

import asyncio
import json
import os
import socket
from collections.abc import Callable
from pathlib import Path

from pacc.engine.header import Header
from pacc.engine.models import Models
from pacc.engine.options import WorkerOptions
from pacc.engine.prepare import working_folder
from pacc.engine.temporal.client import codec_of, connect, fingerprint, need_asyncio
from pacc.engine.temporal.settings import Temporal, task_queue_of
from pacc.toolsources.catalogue import Catalogue, resources_of
from pacc_runtime.drivers.performer import Performer, Surroundings
from pacc_runtime.drivers.policy import DEFAULT_GRACE, DEFAULT_MAX_IN_FLIGHT
from pacc_runtime.drivers.temporal.messages import Needs
from pacc_runtime.drivers.temporal.remote import RemoteRun
from pacc_runtime.drivers.temporal.worker import serve
from pacc_runtime.errors import UsageError
from pacc_runtime.machine.machine import Machine
from pacc_runtime.models.endpoint import DEFAULT_URL
from pacc_runtime.models.openai_model import OpenAIModel
from pacc_runtime.models.protocol import Model
from pacc_runtime.suggest import suggestion
from pacc_runtime.threads import DaemonExecutor, handling_signals
from pacc_runtime.tools.spec import FIXED_AT_START
from pacc_runtime.values import Json

Notify = Callable[[str], object]

_MAX_KEPT_RUNS = 1_000


async def run_worker(engine: Temporal, catalogue: Catalogue, options: WorkerOptions, notify: Notify) -> None:
    need_asyncio()
    codec, task_queue = codec_of(engine), task_queue_of(engine)
    secrets = (engine.tls_ca, engine.tls_cert, engine.tls_key, codec.store and codec.store.folder)
    host = WorkerHost(catalogue, options, tuple(Path(os.path.realpath(path)) for path in secrets if path))
    client = await connect(engine)
    # Asked only so that a wrong namespace or key gets a clear error now.
    await RemoteRun(client, "").has_workers(task_queue)
    greeting = (
        f"Serving {len(catalogue.tools)} tools on the task queue `{task_queue}`, in the namespace "
        f"`{client.namespace}` of {client.service_client.config.target_host}."
    )
    grace = options.get("grace")
    try:
        await serve(
            client,
            task_queue,
            host,
            codec,
            max_in_flight=options.get("max_in_flight") or DEFAULT_MAX_IN_FLIGHT,
            grace=DEFAULT_GRACE if grace is None else grace,
            on_ready=lambda: notify(greeting),
        )
    finally:
        await host.aclose()


def run_worker_blocking(
    engine: Temporal, catalogue: Catalogue, options: WorkerOptions, notify: Notify
) -> None:
    """Until Ctrl-C or SIGTERM. A second one does not wait for the calls in flight."""

    async def run_until_signal() -> None:
        loop = asyncio.get_running_loop()
        loop.set_default_executor(DaemonExecutor())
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


class WorkerHost:
    """A worker's own working folder and models stand in for those of a run."""

    def __init__(self, catalogue: Catalogue, options: WorkerOptions, protected: tuple[Path, ...]) -> None:
        available = resources_of(catalogue)
        self._tools = available.tools
        self._protected = (*available.files, *protected)
        self._fingerprints = {name: fingerprint(tool.spec) for name, tool in self._tools.items()}
        self._workdir = working_folder(workdir) if (workdir := options.get("workdir")) else None
        self._base_url = options.get("base_url") or os.environ.get("OPENAI_BASE_URL", "").strip() or None
        self._named = {**available.models, **(options.get("models") or {})}
        self._own_models = Models(options.get("model"), self._named, self._base_url)
        self._adopted: dict[str, OpenAIModel] = {}
        # By nonce.
        self._runs: dict[str, tuple[Performer, Models]] = {}

    def machine(self, run_id: str, header: Json) -> Machine:
        return Header.from_dict(run_id, header).machine()

    def performer(self, needs: Needs) -> Performer:
        context = needs["context"]
        for name, theirs in needs["tools"].items():
            if self._fingerprints.get(name) != theirs:
                raise UsageError(self._mismatch(name, theirs))
        if (kept := self._runs.get(context["nonce"])) is None:
            kept = self._runs[context["nonce"]] = self._set_up(context)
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

    def _set_up(self, context: Json) -> tuple[Performer, Models]:
        workdir = self._workdir or Path(context["workdir"])
        if not workdir.is_dir():
            raise UsageError(
                f"{_this_worker()} does not have the run's working folder, `{workdir}`. "
                "Start it with a `--workdir` of its own."
            )
        around = Surroundings(
            run_id=context["run_id"],
            nonce=context["nonce"],
            workdir=workdir,
            # With the journals of local runs.
            protected=(*self._protected, workdir / ".pacc"),
        )
        models = self._own_models if context["models"] is None else self._models_for(context["models"])
        return Performer(self._tools, models, around), models

    def _models_for(self, stored: dict[str, Json]) -> Models:
        default = stored["default"]
        default_url = default and default["base_url"]
        named = {name: self._adopt(settings, default_url) for name, settings in stored["named"].items()}
        return Models(
            self._adopt(default, default_url) if default else self._own_models.find(None),
            named | {name: self._own_models[name] for name in self._named},
        )

    def _adopt(self, settings: dict[str, Json], default_url: str | None) -> Model:
        """Whoever starts a run chooses these settings, so a key goes only to the worker's own server."""
        if own := self._own_models.find(settings["name"]):
            return own
        is_default_server = default_url in (None, settings["base_url"])
        url = (is_default_server and self._base_url) or settings["base_url"]
        key = json.dumps([url, settings["name"], settings["timeout"], settings["retries"]])
        if key not in self._adopted:
            self._adopted[key] = OpenAIModel(
                settings["name"],
                base_url=url,
                api_key=None if url == (self._base_url or DEFAULT_URL) else "",
                timeout=settings["timeout"],
                retries=settings["retries"],
            )
        return self._adopted[key]

    def _mismatch(self, name: str, theirs: str) -> str:
        if (ours := self._fingerprints.get(name)) is None:
            hint = suggestion(name, self._tools)
            return f"{_this_worker()} lacks the tool `{name}`. Add it to that worker's `--tools`.{hint}"
        pairs = zip(FIXED_AT_START, ours.split("-"), theirs.split("-"), strict=False)
        changed = " and ".join(field.replace("_", " ") for field, one, other in pairs if one != other)
        return (
            f"{_this_worker()} has a tool `{name}` that differs from the run's in its {changed or 'definition'}. "
            "Give the worker and the run the same version of it."
        )


def _this_worker() -> str:
    return f"The worker {os.getpid()}@{socket.gethostname()}"
