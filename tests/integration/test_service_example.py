"""examples/service on two worker processes, which get duplicated webhooks and are killed, on both engines."""

import signal
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import httpx2
import pytest

import pacc
from integration.temporal_cluster.cluster import PACC, environment, kill, wait_for
from integration.temporal_cluster.fixtures import engine_of, module_cluster

WORKER = Path(__file__).with_name("service_worker.py")
ASKED = "A7: May a courier collect it?"

cluster = module_cluster()


class Desk:
    """The service as its users see it. Requests go to its two workers in turn."""

    def __init__(self, folder, stack, settings, store):
        self.folder, self.store = folder, store
        self.settings = environment() | settings
        self._stack = stack
        self._client = stack.enter_context(httpx2.Client(timeout=120, trust_env=False))
        # The address of each process.
        self.workers = {}
        self._turn = 0

    def start_workers(self):
        """Replace those that are dead."""
        self.workers = {worker: url for worker, url in self.workers.items() if worker.poll() is None}
        new = [
            subprocess.Popen(
                [sys.executable, WORKER], cwd=self.folder, env=self.settings, stdout=subprocess.PIPE
            )
            for _ in range(2 - len(self.workers))
        ]
        for worker in new:
            self._stack.enter_context(worker)
            self._stack.callback(kill, worker)
        for worker in new:
            self.workers[worker] = url = f"http://127.0.0.1:{int(worker.stdout.readline())}"
            assert self._client.get(f"{url}/openapi.json").status_code == 200

    def kill_workers(self):
        for worker in self.workers:
            kill(worker)

    def crash_after(self, action, cause):
        """The worker that makes this write dies before pacc hears of it. Only the other one is left."""
        (self.folder / f"die-after-{action}").touch()
        # The write may be quicker than the response.
        with suppress(httpx2.TransportError):
            assert cause().is_success
        dead = wait_for(lambda: [each for each in self.workers if each.poll() is not None], "the crash")
        assert [worker.returncode for worker in dead] == [-signal.SIGKILL]
        del self.workers[dead[0]]

    def request(self, method, path, body=None, *, user="ann", tenant="acme", **headers):
        self._turn += 1
        url = list(self.workers.values())[self._turn % len(self.workers)]
        headers = {"X-User": user, "X-Tenant": tenant} | {
            name.replace("_", "-"): value for name, value in headers.items()
        }
        return self._client.request(method, url + path, json=body, headers=headers)

    def open(self, delivery, cents=500, **who):
        return self.request("POST", "/cases", {"order": "A7", "cents": cents}, x_delivery=delivery, **who)

    def reply(self, case, accepts=True, **who):
        return self.request("POST", f"/cases/{case}/reply", {"accepts": accepts}, x_delivery="r1", **who)

    def act(self, case, action, tenant="acme", **body):
        return self.request("POST", f"/cases/{case}/{action}", body, user="max", tenant=tenant)

    def until(self, case, state, **who):
        """The case, once it has this status or waits for this reason."""

        def look():
            seen = self.request("GET", f"/cases/{case}", **who).json()
            return state in (seen["status"], *(each["reason"] for each in seen["waiting"])) and seen

        return wait_for(look, f"{case} to be at `{state}`", seconds=60)

    def question(self, case, reason, **who):
        return self.until(case, reason, **who)["waiting"][0]["call"]

    def ledger(self, columns="action, detail"):
        with closing(sqlite3.connect(self.folder / "out/service/ledger.db")) as database:
            return database.execute(f"SELECT {columns} FROM ledger ORDER BY rowid").fetchall()


@pytest.fixture(params=["local", "temporal"])
def desk(request, tmp_path):
    settings, store = {}, {"journal": tmp_path / "out/service/runs.db"}
    if request.param == "temporal":
        server = request.getfixturevalue("cluster")
        settings = {"TEMPORAL_ADDRESS": server.address, "TEMPORAL_TASK_QUEUE": tmp_path.name}
        store = {"engine": engine_of(server, tmp_path.name)}
    with ExitStack() as stack:
        yield Desk(tmp_path, stack, settings, store)


def at_once(send):
    """Whether each of four deliveries was new. Both workers get some."""
    with ThreadPoolExecutor(4) as pool:
        return sorted(pool.map(lambda _: send().json()["is_new"], range(4)))


def test_a_return_is_paid_once_through_duplicates_and_kills(desk):
    case = "acme.paid"
    desk.start_workers()
    assert at_once(lambda: desk.open("paid")) == [False, False, False, True]
    assert desk.open("paid", cents=900).status_code == 409
    deadline = desk.until(case, "event")["waiting"][0]["wakes_at"]

    desk.kill_workers()
    desk.start_workers()
    assert desk.until(case, "event")["waiting"][0]["wakes_at"] == deadline
    assert at_once(lambda: desk.reply(case)) == [False, False, False, True]
    call = desk.question(case, "approval")
    assert pacc.signal(case, "postscript", **desk.store)

    desk.crash_after("refund", lambda: desk.act(case, "approve", call=call, cents=300, note="Scratched."))
    paid = {"order": "A7", "cents": 300}
    if "engine" in desk.store:
        # Temporal cannot tell a dead worker from a silent one, so a person looks at the bank.
        pacc.resolve(case, desk.question(case, "unknown-outcome"), result=paid, **desk.store)
    assert desk.until(case, "completed")["paid"] == paid

    assert (desk.open("paid").json()["is_new"], desk.reply(case).json()["is_new"]) == (False, False)
    assert desk.act(case, "approve", call=call).status_code == 409
    assert desk.ledger() == [
        ("book", "pickup-A7"),
        ("mail", ASKED),
        ("refund", "A7: 300"),
        ("mail", "A7: We have paid back 300 cents."),
    ]
    assert set(desk.ledger("tenant, user")) == {("acme", "ann")}

    where = ["--engine", "temporal"] if "engine" in desk.store else ["--journal", desk.store["journal"]]
    shown = subprocess.check_output([*PACC, "show", case, *where], env=desk.settings, text=True)
    assert "max" in shown and "Scratched." in shown
    assert shown.split("EVENT NOT TAKEN")[1].splitlines()[1].startswith("postscript ")

    events = desk.request("GET", f"/cases/{case}/events").text.split("\n\n")
    assert (events[0], events[-2].split()[-1]) == ("id: 1\ndata: RunStarted", "RunEnded")
    assert desk.request("GET", f"/cases/{case}/events", last_event_id="3").text.split("\n\n") == events[3:]


def test_a_cancelled_case_gives_its_booking_back_through_kills(desk):
    case = "acme.cancelled"
    desk.start_workers()
    desk.crash_after("book", lambda: desk.open("cancelled"))
    assert desk.open("cancelled").json() == {"case": case, "is_new": False}
    desk.until(case, "event")

    desk.start_workers()
    desk.crash_after("unbook", lambda: desk.act(case, "cancel"))
    desk.until(case, "cancelled")

    assert desk.ledger() == [("book", "pickup-A7"), ("mail", ASKED), ("unbook", "pickup-A7")]
    assert desk.reply(case).status_code == 409


def test_a_deadline_outlives_the_workers(desk):
    desk.settings["REPLY_WITHIN"] = "3s"
    desk.start_workers()
    desk.open("late")
    # It answers once the run waits.
    desk.request("GET", "/cases/acme.late")
    desk.kill_workers()
    desk.start_workers()

    assert "did not answer in time" in desk.until("acme.late", "failed")["errors"][0]
    assert [action for action, _ in desk.ledger()] == ["book", "mail", "unbook"]


def test_tenants_are_kept_apart_and_a_refusal_undoes(desk):
    desk.start_workers()
    for tenant in ("north", "south"):
        assert desk.open("same", tenant=tenant, user=f"{tenant}-clerk").json()["is_new"]
    for refused in (
        desk.request("GET", "/cases/north.same", tenant="south"),
        desk.reply("north.same", tenant="south"),
        desk.act("north.same", "cancel", tenant="south"),
        desk.request("GET", "/cases/south.other", tenant="south"),
    ):
        assert (refused.status_code, refused.json()) == (404, {"detail": "There is no such case."})

    desk.reply("north.same", accepts=False, tenant="north")
    assert "keeping the order" in desk.until("north.same", "failed", tenant="north")["errors"][0]
    desk.reply("south.same", tenant="south")
    call = desk.question("south.same", "approval", tenant="south")
    assert desk.act("south.same", "deny", tenant="south", call=call).status_code == 204
    desk.until("south.same", "failed", tenant="south")

    wait_for(
        lambda: desk.request("GET", "/cases", tenant="north").json() == {"north.same": "failed"}, "the list"
    )
    assert sorted(desk.ledger("tenant, user, action")) == [
        (tenant, f"{tenant}-clerk", action)
        for tenant in ("north", "south")
        for action in ("book", "mail", "unbook")
    ]


@pytest.mark.parametrize("desk", ["local"], indirect=True)
def test_two_cases_for_one_order_pay_once(desk):
    desk.start_workers()
    for delivery, cents in (("first", 500), ("second", 500), ("third", 900)):
        case = desk.open(delivery, cents).json()["case"]
        desk.reply(case)
        desk.act(case, "approve", call=desk.question(case, "approval"))
        desk.until(case, "completed" if cents == 500 else "repeat")

    assert [detail for action, detail in desk.ledger() if action == "refund"] == ["A7: 500"]
