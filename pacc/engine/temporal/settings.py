"""Which Temporal to use. Every run imports this module, so it imports nothing of Temporal's."""

import importlib.util
import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, TypeAlias

import attrs

from pacc_runtime.errors import UsageError
from pacc_runtime.options import LINE, PATH, Kind, check_kinds

if TYPE_CHECKING:
    from temporalio.client import Client

_Path: TypeAlias = str | os.PathLike[str]

DEFAULT_TASK_QUEUE = "pacc"

_KINDS = {
    **dict.fromkeys(("address", "namespace", "task_queue", "api_key_env"), LINE.or_none()),
    **dict.fromkeys(("tls_ca", "tls_cert", "tls_key", "store"), PATH.or_none()),
    "routes": Kind(
        "a map from tools' names to task queues",
        lambda value: isinstance(value, Mapping) and all(map(LINE.holds, (*value, *value.values()))),
    ),
}


@attrs.frozen(kw_only=True)
class Temporal:
    """The engine that executes a run on Temporal's workers: pass it as `engine=`.

    What is left out comes from Temporal's own environment variables, such as TEMPORAL_ADDRESS, and its profile.

    Attributes:
        address: The server, as `HOST:PORT`.
        task_queue: Where the run's workers listen. By default, TEMPORAL_TASK_QUEUE, or else `pacc`.
        tls: By default, on if there is a certificate or an API key.
        tls_ca: The file of the authority that signed the server's certificate.
        tls_cert: With `tls_key`, the files of the client's certificate.
        api_key_env: The environment variable that holds the API key. By default, TEMPORAL_API_KEY.
        store: A folder or fsspec URL for large values, which the client and every worker can reach.
        routes: The task queue of each tool that has its own.
        client: A `temporalio.client.Client` to use, instead of connecting.
    """

    address: str | None = None
    namespace: str | None = None
    task_queue: str | None = None
    tls: bool | None = None
    tls_ca: _Path | None = None
    tls_cert: _Path | None = None
    tls_key: _Path | None = None
    api_key_env: str | None = None
    # Its URL may hold a password.
    store: _Path | None = attrs.field(default=None, repr=False)
    routes: Mapping[str, str] = attrs.Factory(dict)
    client: "Client | None" = None

    def __attrs_post_init__(self) -> None:
        if missing := [name for name in ("temporalio", "fsspec") if importlib.util.find_spec(name) is None]:
            raise UsageError(
                f"The Temporal engine needs `{missing[0]}`, which is not installed. "
                'Install pacc with its extra: `pip install "pacc-lang[temporal]"`.'
            )
        check_kinds({name: getattr(self, name) for name in _KINDS}, _KINDS, "Temporal")
        if self.tls is False and (self.tls_ca or self.tls_cert or self.tls_key):
            raise UsageError(
                "TLS is turned off for Temporal, but a certificate is given. Drop one of the two."
            )


def task_queue_of(engine: Temporal) -> str:
    return engine.task_queue or os.environ.get("TEMPORAL_TASK_QUEUE", "").strip() or DEFAULT_TASK_QUEUE
