import functools

import anyio
import pytest

import pacc
from pacc_runtime.machine import calls


@pytest.fixture
def journal(tmp_path):
    return tmp_path / "runs.db"


@pytest.fixture(params=["asyncio", "trio"])
def backend(request):
    return request.param


@pytest.fixture(params=["blocking", "asyncio", "trio"])
def run(request):
    """`pacc.run`, and `run_async` on each event loop."""
    if request.param == "blocking":
        return pacc.run
    return lambda plan, **options: anyio.run(
        functools.partial(pacc.run_async, plan, **options), backend=request.param
    )


@pytest.fixture
def short_back_off(monkeypatch):
    monkeypatch.setattr(calls, "_FIRST_BACK_OFF", 0.0001)


@pytest.fixture
def paid():
    return []


@pytest.fixture
def pay(paid):
    @pacc.tool
    def pay(amount: int) -> int:
        paid.append(amount)
        return amount

    return pay
