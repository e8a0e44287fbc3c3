"""A client's payload codec, and the store."""

import asyncio
import contextlib
import random
import zlib
from concurrent.futures import ThreadPoolExecutor

import pytest
from temporalio.api.common.v1 import Payload
from temporalio.client import Client
from temporalio.converter import DataConverter, PayloadCodec

import pacc
from integration.temporal_cluster.cluster import wait_for
from integration.temporal_cluster.fixtures import TOOLS, engine_of, module_cluster
from pacc_runtime.drivers.temporal.codec import Codec, Store, StoreError, UsersCodec, in_thread

cluster = module_cluster()

RECORD = "DIAGNOSIS " + random.Random(0).randbytes(300_000).hex()
PLAN = "input record: string\nstep a = echo(text: record)\nstep b = echo(text: a)"


class Reversing(PayloadCodec):
    """Like a codec that asks a key service, it needs the loop that made it, and that loop's threads."""

    def __init__(self, encoding=b"binary/reversed"):
        self.encoding = encoding
        self.loop = asyncio.get_running_loop()

    async def encode(self, payloads):
        await self.loop.run_in_executor(None, int)
        return [
            Payload(metadata={"encoding": self.encoding}, data=each.SerializeToString()[::-1])
            for each in payloads
        ]

    async def decode(self, payloads):
        await self.loop.run_in_executor(None, int)
        return [
            Payload.FromString(each.data[::-1]) if each.metadata["encoding"] == self.encoding else each
            for each in payloads
        ]


@pacc.tool(effect="read")
async def echo(text: str) -> str:
    """Says it again."""
    return text


async def encoding_engine(cluster, task_queue, **settings):
    client = await Client.connect(cluster.address, data_converter=DataConverter(payload_codec=Reversing()))
    return pacc.Temporal(client=client, task_queue=task_queue, **settings)


@contextlib.asynccontextmanager
async def working(engine, tools):
    worker = asyncio.create_task(pacc.worker_async(engine, tools=tools))
    try:
        yield
    finally:
        worker.cancel()
        await asyncio.wait([worker])


def test_inputs_arguments_and_results_are_encoded_in_the_store(cluster, tmp_path):
    async def main():
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
        engine = await encoding_engine(cluster, "encoded", store=tmp_path / "store")
        async with working(engine, [echo]):
            first = await pacc.run_async(PLAN, inputs={"record": RECORD}, tools=[echo], engine=engine)
            return first, await pacc.resume_async(first.run_id, engine=engine)

    first, again = asyncio.run(main())

    assert first.output == again.output == RECORD
    files = [path.read_bytes() for path in (tmp_path / "store").iterdir()]
    assert len(files) >= 3
    assert not any(zlib.compress(RECORD.encode(), 3)[:2] == data[:2] for data in files)
    assert all(b"binary/reversed" in data for data in files)
    with pytest.raises(pacc.UsageError, match=r"`binary/reversed`.*same payload codec"):
        pacc.resume(first.run_id, engine=engine_of(cluster, "encoded", store=tmp_path / "store"))


def test_a_run_that_was_stored_without_a_codec_reads_with_one(cluster, tmp_path):
    async def main():
        bare = engine_of(cluster, "earlier", store=tmp_path / "store")
        async with working(bare, [echo]):
            first = await pacc.run_async(PLAN, inputs={"record": RECORD}, tools=[echo], engine=bare)
            engine = await encoding_engine(cluster, "earlier", store=tmp_path / "store")
            return await pacc.resume_async(first.run_id, engine=engine)

    assert asyncio.run(main()).output == RECORD
    # As the first release wrote them.
    assert all(b"DIAGNOSIS" in zlib.decompress(path.read_bytes()) for path in (tmp_path / "store").iterdir())


def test_a_missing_other_or_failing_codec_is_named(tmp_path):
    class Failing(Reversing):
        async def encode(self, payloads):
            raise PermissionError("no key")

    def codec(payload_codec):
        return Codec(Store(str(tmp_path), payload_codec and UsersCodec(payload_codec)))

    async def main():
        encoded = await in_thread(codec(Reversing()).pack, RECORD)
        with pytest.raises(StoreError, match="with a payload codec, and none is set"):
            codec(None).unpack(encoded)
        with pytest.raises(StoreError, match="another payload codec"):
            await in_thread(codec(Reversing(b"binary/other")).unpack, encoded)
        with pytest.raises(StoreError, match=r"codec failed\. PermissionError: no key"):
            await in_thread(codec(Failing()).pack, RECORD)

    asyncio.run(main())


def test_a_worker_without_the_codec_says_so(cluster, tmp_path):
    (worker,) = cluster.start_workers(1, "bare", "--tools", TOOLS)
    plan, where = "step = refund(ticket: 1)", {"tools": [TOOLS], "workdir": tmp_path}

    async def main():
        routing = await encoding_engine(cluster, "routing", routes={"refund": "bare"})
        async with working(routing, [TOOLS]):
            with pytest.raises(pacc.UsageError, match=r"same payload codec\. Nothing has run"):
                await pacc.run_async(plan, engine=routing, **where)
        log = cluster.logs[worker]
        before = len(log.read_text())
        run = asyncio.create_task(
            pacc.run_async(plan, engine=await encoding_engine(cluster, "bare"), **where)
        )
        await asyncio.to_thread(
            wait_for, lambda: "same payload codec" in log.read_text()[before:], "the message", 20
        )
        assert not run.done()
        run.cancel()
        await asyncio.wait([run])

    asyncio.run(main())
