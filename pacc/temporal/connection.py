"""Connects to Temporal. A setting beats Temporal's environment variables, which beat its profile."""

import asyncio
import os
from pathlib import Path

from temporalio.client import Client
from temporalio.envconfig import ClientConfig, ClientConnectConfig
from temporalio.service import TLSConfig

from pacc.running.options import StrPath
from pacc.temporal.settings import Temporal
from pacc_runtime.drivers.temporal.parcels import Parcels, Store
from pacc_runtime.errors import UsageError
from pacc_runtime.values import shorten

_DEFAULT_ADDRESS = "localhost:7233"
_SECONDS_TO_CONNECT = 10


async def connect(engine: Temporal) -> Client:
    if engine.client is not None:
        return engine.client
    config = connection_config(engine)
    address = config["target_host"]
    try:
        async with asyncio.timeout(_SECONDS_TO_CONNECT):
            return await Client.connect(**config)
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


def parcels_of(engine: Temporal) -> Parcels:
    return Parcels(None if engine.store is None else Store(os.fspath(engine.store)))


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
