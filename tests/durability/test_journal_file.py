import os
import random
import sqlite3
import stat
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import pytest

import pacc
import pacc.events
from pacc import JournalError, UsageError, tool
from pacc_runtime.journal.journal import Journal
from pacc_runtime.journal.sqlite import Database
from support.durability import Script, crash_image, events, outcome, query

PLAN = "step a = pay(amount: 1) step b = pay(amount: 2) step c = pay(amount: 3)"


@pytest.fixture
def crashed(journal, pay, paid):
    """A journal whose process died in the second of three payments."""
    images = []

    def watch(event):
        if isinstance(event, pacc.events.CallStarted) and event.id == "b":
            images.append(crash_image(journal))

    pacc.run(PLAN, tools=[pay], journal=journal, run_id="r", on_event=watch)
    paid.clear()
    return images[0]


def test_every_file_is_private(tmp_path):
    @tool
    def modes() -> dict:
        found = (path for path in tmp_path.rglob("*") if path.name != ".gitignore")
        return {path.name: stat.S_IMODE(path.stat().st_mode) for path in found}

    umask = os.umask(0)
    try:
        result = pacc.run("step m = modes()", tools=[modes], journal=tmp_path / ".pacc/runs.db")
    finally:
        os.umask(umask)
    assert "runs.db-wal" in result.output
    assert set(result.output.values()) == {0o600, 0o700}


def test_an_empty_file_becomes_a_private_journal(journal, pay):
    journal.touch(mode=0o644)
    pacc.run(PLAN, tools=[pay], journal=journal)
    assert stat.S_IMODE(journal.stat().st_mode) == 0o600
    assert query(journal, "PRAGMA journal_mode") == [("wal",)]


def test_it_grows_linearly(tmp_path):
    @tool(effect="pure")
    async def echo(value: object) -> object:
        return value

    def size(rounds):
        journal = tmp_path / f"{rounds}.db"
        plan = f"step r = repeat {rounds} {{ step n = echo(value: 'x') }} until false"
        pacc.run(plan, tools=[echo], journal=journal)
        return journal.stat().st_size

    empty, small, large = size(1), size(500), size(2000)
    assert large - empty < 5 * (small - empty)
    assert large - empty < 2000 * 150


def test_a_big_value_is_stored_once(journal):
    @tool
    async def echo(text: str) -> str:
        return text

    @tool(effect="read")
    def big() -> str:
        return "x" * 300_000

    plan = f"step b = big() step all = for n in {list(range(20))} {{ step e = echo(text: b) }}"
    pacc.run(plan, tools=[big, echo], journal=journal, run_id="r")
    assert journal.stat().st_size < 450_000
    assert pacc.replay("r", journal=journal).output == ["x" * 300_000] * 20


def test_odd_values_come_back_as_they_were(journal):
    value = {"b": [10**30, 1.0, -0.0, 1e308], "a": "\x00\U0001f600#", "": {"$ref": "a"}}
    first = pacc.run("step v = give()", tools=[tool(lambda: value, name="give")], journal=journal, run_id="r")
    assert outcome(pacc.replay("r", journal=journal)) == outcome(first)


def garbage(journal):
    journal.write_bytes(b"Dear diary,\n" * 100)


def truncated(journal):
    os.truncate(journal, journal.stat().st_size // 2)


def foreign(journal):
    journal.unlink()
    query(journal, "CREATE TABLE customers (name)")


def folder(journal):
    journal.unlink()
    journal.mkdir()


@pytest.mark.parametrize(
    "harm, complaint",
    [
        (garbage, "is not a journal"),
        (truncated, "is damaged"),
        (foreign, "some other SQLite database"),
        (folder, "has to be a file"),
        ("PRAGMA application_id = 7", "some other SQLite database"),
        ("PRAGMA user_version = 3", "format 3, which is newer"),
    ],
)
def test_an_unusable_file_is_refused_and_left_alone(crashed, pay, paid, harm, complaint):
    harm(crashed) if callable(harm) else query(crashed, harm)
    before = crashed.is_file() and crashed.read_bytes()
    for attempt in (
        lambda: pacc.run(PLAN, tools=[pay], journal=crashed),
        lambda: pacc.resume("r", tools=[pay], journal=crashed),
        lambda: pacc.runs(journal=crashed),
    ):
        with pytest.raises(JournalError, match=complaint):
            attempt()
    assert paid == []
    assert before == (crashed.is_file() and crashed.read_bytes())


@pytest.mark.parametrize(
    "statement",
    [
        "DELETE FROM events WHERE call = 'a'",
        "DELETE FROM events WHERE call = 'b'",
        "DELETE FROM events",
        "UPDATE events SET value = '9' WHERE kind = 'returned'",
        "UPDATE events SET kind = 'withdrawn' WHERE call = 'b'",
        "UPDATE events SET at = 'noon'",
        "UPDATE blobs SET json = replace(json, '3', '4')",
        "DELETE FROM blobs",
        "DROP TABLE events",
    ],
)
def test_a_missing_or_altered_row_is_noticed(crashed, pay, paid, statement):
    query(crashed, statement)
    with pytest.raises(JournalError, match="is damaged"):
        pacc.resume("r", tools=[pay], journal=crashed)
    assert paid == []


def test_an_altered_decision_is_noticed(crashed, pay, paid):
    (waiting,) = pacc.resume("r", tools=[pay], journal=crashed).waiting
    pacc.resolve("r", waiting.call, fail=True, journal=crashed)
    query(crashed, "UPDATE decisions SET kind = 'approved'")
    with pytest.raises(JournalError, match="decision is altered"):
        pacc.resume("r", tools=[pay], journal=crashed)
    assert paid == []


def test_a_flipped_byte_is_harmless_or_refused(crashed, pay, paid):
    whole, chance, refused = crashed.read_bytes(), random.Random(4), 0
    in_use = [place for place, byte in enumerate(whole) if byte]
    for place in chance.sample(in_use, 100):
        crashed.write_bytes(
            whole[:place] + bytes([whole[place] ^ 1 << chance.randrange(8)]) + whole[place + 1 :]
        )
        try:
            pacc.runs(journal=crashed)
            waiting = pacc.resume("r", tools=[pay], journal=crashed).waiting
        except pacc.PaccError:
            refused += 1
        else:
            assert [each.args for each in waiting] == [{"amount": 2}]
        assert paid == []
    assert refused


def test_a_full_disk_stops_the_run_and_loses_no_write(run, journal, monkeypatch):
    paid = []

    @tool
    async def pay(amount: int) -> str:
        assert events(journal)[-1] == ("intent", f"all/w@{amount}")
        paid.append(amount)
        return f"{amount:>800}"

    def prepare_small(database, prepare=Database._prepare):
        prepare(database)
        database.connection.execute("PRAGMA max_page_count = 20")

    plan = f"step all = for n in {list(range(60))} {{ step w = pay(amount: n) }}"
    with monkeypatch.context() as patch, pytest.raises(JournalError, match="is full"):
        patch.setattr(Database, "_prepare", prepare_small)
        run(plan, tools=[pay], journal=journal, run_id="r")
    assert 0 < len(paid) < 60
    (waiting,) = pacc.resume("r", tools=[pay], journal=journal).waiting
    assert waiting.args == {"amount": paid[-1]}
    pacc.resolve("r", waiting.call, result="paid", journal=journal)
    assert pacc.resume("r", tools=[pay], journal=journal).status == "completed"
    assert paid == list(range(60))


def test_a_journal_that_does_not_exist_is_not_made_by_looking(journal):
    assert pacc.runs(journal=journal) == []
    with pytest.raises(JournalError, match="There is no journal"):
        pacc.resume("r", journal=journal)
    assert not journal.exists()


def test_no_write_can_overlap_a_checkpoint_and_the_log_stays_short(journal, pay, monkeypatch):
    checkpoint, sizes = Database._checkpoint, []

    def watched(database):
        other = sqlite3.connect(journal, timeout=0)
        with closing(other), pytest.raises(sqlite3.OperationalError, match="locked"):
            other.execute("BEGIN IMMEDIATE")
        assert database.connection.execute("PRAGMA wal_autocheckpoint").fetchone() == (0,)
        sizes.append(os.path.getsize(f"{journal}-wal"))
        checkpoint(database)

    monkeypatch.setattr(Database, "_checkpoint", watched)
    monkeypatch.setattr("pacc_runtime.journal.sqlite._LOG_BYTES", 100_000)
    plan = "step r = repeat 60 { step p = pay(amount: 1) } until false"
    result = pacc.run(plan, tools=[pay], journal=journal, run_id="r")
    assert 2 < len(sizes) < 20
    assert max(sizes) < 150_000
    assert outcome(pacc.replay("r", journal=journal)) == outcome(result)


@pytest.mark.parametrize("exists", [False, True])
def test_a_lack_of_file_descriptors_is_named_wherever_it_strikes(journal, exists):
    resource = pytest.importorskip("resource")
    if exists:
        Journal(journal, create=True).close()
    limits, messages = resource.getrlimit(resource.RLIMIT_NOFILE), []
    with ExitStack() as stack:
        stack.callback(resource.setrlimit, resource.RLIMIT_NOFILE, limits)
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, limits[1]))
        taken = []
        stack.callback(lambda: [os.close(descriptor) for descriptor in taken])
        with suppress(OSError):
            while True:
                taken.append(os.open(os.devnull, os.O_RDONLY))
        # One more each time: for the file, its log, its shared memory and the lock.
        for _ in range(10):
            try:
                with closing(Journal(journal, create=True)) as opened:
                    opened.begin("r", None, "{}").release(finished=True)
                break
            except JournalError as error:
                messages.append(str(error))
                os.close(taken.pop())
    assert 4 <= len(messages) < 10
    assert all("run out of file descriptors" in message for message in messages)


URL = "postgresql://app:secret@127.0.0.1:1/pacc"


@pytest.mark.parametrize(
    "url", [URL, Path(URL), f"jdbc:{URL}", f" {URL}", "sqlite:///runs.db", "file:runs.db"]
)
def test_a_url_is_refused_as_a_journal(url, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for attempt in (
        lambda: pacc.run("step a = 1", journal=url),
        lambda: pacc.resume("r", journal=url),
        lambda: pacc.runs(journal=url),
        lambda: pacc.replay("r", journal=url),
        lambda: pacc.export("r", "r.json", journal=url),
        lambda: pacc.approve("r", "a:approval", journal=url),
        lambda: pacc.delete_runs("r", journal=url),
        lambda: pacc.Agent(model=Script("{}"), tools=[]).run("Do it.", journal=url),
    ):
        with pytest.raises(UsageError, match="not a URL") as refusal:
            attempt()
        assert "secret" not in str(refusal.value)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("words", ["run p.plan", "runs", "plans", "show r", "resume r", "report r -o r.html"])
def test_a_url_is_refused_as_a_flag_and_in_the_configuration(cli, words):
    (cli.folder / "p.plan").write_text("step a = 1")
    flagged = cli(*words.split(), "--journal", URL)
    (cli.folder / "pacc.toml").write_text(f'journal = "{URL}"')
    for done in (flagged, cli(*words.split())):
        assert (done.status, "not a URL" in done.err, "secret" in done.out + done.err) == (2, True, False)
    assert {path.name for path in cli.folder.iterdir()} == {"p.plan", "pacc.toml"}


def test_a_file_name_may_have_a_colon(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pacc.run("step a = 1", journal="runs-12:30.db", run_id="r")
    assert pacc.replay("r", journal="runs-12:30.db").output == 1


def test_writers_of_one_process_queue_before_they_ask_for_the_lock(journal):
    statements = []
    with (
        closing(Journal(journal, create=True)) as first,
        closing(Journal(journal)) as second,
        ThreadPoolExecutor(1) as pool,
    ):
        second.database.connection.set_trace_callback(statements.append)
        with pytest.raises(ZeroDivisionError), first.database.transaction():
            queued = pool.submit(second.plans.delete, [])
            assert not wait([queued], timeout=0.05).done
            assert statements == []
            assert second.runs() == []
            statements.clear()
            raise ZeroDivisionError
        queued.result()
    assert statements == ["BEGIN IMMEDIATE", "COMMIT"]


def test_a_writer_that_has_queued_for_long_asks_for_the_lock_itself(journal, monkeypatch):
    monkeypatch.setattr("pacc_runtime.journal.sqlite._QUEUE_SECONDS", 0.01)
    with closing(Journal(journal, create=True)) as first, closing(Journal(journal)) as second:
        second.database.connection.execute("PRAGMA busy_timeout = 0")
        with first.database.transaction(), pytest.raises(JournalError, match="locked"):
            second.plans.delete([])
        second.plans.delete([])
