"""Mutual TLS, through a proxy on loopback, since the development server speaks none."""

import asyncio
import ssl
import subprocess

import pytest

import pacc
from integration.temporal_cluster.fixtures import TOOLS, module_cluster
from pacc import Temporal, worker_async

cluster = module_cluster()


def certify(folder, name, *options):
    command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", f"/CN={name}", *options]
    subprocess.run(
        [*command, "-keyout", f"{name}.key", "-out", f"{name}.pem"],
        cwd=folder,
        check=True,
        capture_output=True,
    )


async def relay(reader, writer):
    try:
        while data := await reader.read(1 << 16):
            writer.write(data)
    finally:
        writer.close()


def test_a_client_and_a_worker_show_their_certificate(cluster, tmp_path):
    certify(tmp_path, "ca")
    leaf = ("-CA", "ca.pem", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:FALSE")
    certify(tmp_path, "peer", *leaf, "-addext", "subjectAltName=IP:127.0.0.1")
    files = {
        "tls_ca": tmp_path / "ca.pem",
        "tls_cert": tmp_path / "peer.pem",
        "tls_key": tmp_path / "peer.key",
    }
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=files["tls_ca"])
    context.load_cert_chain(files["tls_cert"], files["tls_key"])
    context.set_alpn_protocols(["h2"])
    context.verify_mode = ssl.CERT_REQUIRED

    async def proxy(reader, writer):
        from_server, to_server = await asyncio.open_connection(*cluster.address.split(":"))
        await asyncio.gather(relay(reader, to_server), relay(from_server, writer), return_exceptions=True)

    async def main():
        server = await asyncio.start_server(proxy, "127.0.0.1", 0, ssl=context)
        address = f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
        engine = Temporal(address=address, **files)
        working = asyncio.create_task(worker_async(engine, tools=[TOOLS]))
        try:
            with pytest.raises(pacc.UsageError, match="No Temporal server answers"):
                await pacc.run_async("step = 1", engine=Temporal(address=address, tls_ca=files["tls_ca"]))
            return await pacc.run_async("step = double(n: 2)", tools=[TOOLS], engine=engine)
        finally:
            working.cancel()
            await asyncio.wait([working])
            server.close()

    assert asyncio.run(main()).output == 4
