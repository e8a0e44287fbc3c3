"""`pacc ui` as a process of its own, in headless Chromium."""

import asyncio
import subprocess
from contextlib import ExitStack, contextmanager
from urllib.parse import quote

import httpx2
import pytest
from playwright.sync_api import expect

import pacc
from integration.temporal_cluster.cluster import PACC, environment, wait_for
from integration.temporal_cluster.fixtures import engine_of, module_cluster
from pacc.engine.runs import load_record
from support import helpdesk
from support.browser import aside, browser

__all__ = ["browser"]

cluster = module_cluster()

TOOLS = helpdesk.__file__
REFUND = 'step p = refund(order: "A", cents: 200)'
STAY = 'step a = wait "guest" as {accepts: boolean, nights: integer, room: "suite" | "twin", note?: string}'


class Site:
    def __init__(self, folder, address):
        self.folder, self.address = folder, address
        self.origin, self.token = address.split("/?token=")
        self.journal = folder / ".pacc/runs.db"

    def run(self, plan, run_id, tools=(TOOLS,), **options):
        options |= {"journal": self.journal, "workdir": self.folder, "on_untrusted": "ask"}
        return aside(pacc.run, plan, tools=list(tools), run_id=run_id, **options)

    def ended(self, run_id, engine=None):
        def look():
            record = load_record(run_id, self.journal, engine)
            return record.summary.status in ("completed", "failed", "cancelled") and record

        return wait_for(look, f"the end of {run_id}", 60)

    def writes(self):
        log = self.folder / "calls.log"
        return sorted(log.read_text().splitlines()) if log.exists() else []


@contextmanager
def serving(folder, *flags):
    command = [*PACC, "ui", *flags]
    with subprocess.Popen(
        command, cwd=folder, env=environment(), stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            yield Site(folder, process.stdout.readline().strip())
        finally:
            process.terminate()
    assert process.returncode == 0


@pytest.fixture(scope="module")
def shared_site(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("ui")) as site:
        yield site


@pytest.fixture
def site(shared_site):
    yield shared_site
    runs = pacc.runs(journal=shared_site.journal)
    pacc.delete_runs(*(run.run_id for run in runs), journal=shared_site.journal)
    for name in ("calls.log", "mended"):
        (shared_site.folder / name).unlink(missing_ok=True)


@pytest.fixture
def visit(browser):
    """Opens the printed address in a new browser, then a path. No page may fail, or ask another origin."""
    faults = []
    with ExitStack() as stack:

        def open_page(site, path=None, name="Dana"):
            page = stack.enter_context(browser.new_context()).new_page()
            page.on("pageerror", lambda error: faults.append(error))
            page.on("console", lambda line: "Content Security" in line.text and faults.append(line.text))
            page.on("request", lambda sent: sent.url.startswith(site.origin) or faults.append(sent.url))
            page.goto(site.address)
            page.get_by_label("Your name").fill(name)
            if path:
                page.goto(site.origin + path)
            return page

        yield open_page
    assert not faults


def press(where, name):
    where.get_by_role("button", name=name, exact=True).click()


def card(page, run_id):
    return page.locator(f'article[aria-label$=" of {run_id}"]')


def decisions(record):
    return [(call.decision.verb, call.decision.by) for call in record.calls if call.decision]


def test_approving_editing_and_denying(site, visit):
    site.run('step t = read_ticket(ticket: 7)\nstep m = mail(to: t, body: "Hi")', "mail")
    site.run(REFUND, "edit")
    site.run(REFUND, "deny")
    page = visit(site, name="")
    assert site.token not in page.url
    expect(card(page, "mail")).to_contain_text("the untrusted result of read_ticket → t → to")
    expect(card(page, "mail")).to_contain_text("stranger@example.com")
    press(card(page, "mail"), "Approve")
    expect(page.get_by_label("Your name")).to_be_focused()
    page.keyboard.type("Dana")
    press(card(page, "mail"), "Approve")

    edit = card(page, "edit")
    expect(edit.get_by_label("Edit order")).to_have_count(0)
    press(edit, "Edit cents")
    edit.get_by_label("New cents").fill("1,50")
    press(edit, "Approve with changes")
    expect(edit.get_by_role("alert")).to_contain_text("takes a number")
    edit.get_by_label("New cents").fill("150")
    press(edit, "Approve with changes")
    expect(edit.get_by_role("status")).to_have_text("Approved by Dana.")

    card(page, "deny").get_by_label("Reason").fill("Too late.")
    press(card(page, "deny"), "Deny")
    denied = site.ended("deny")
    assert "Too late." in denied.result.errors[0].message and decisions(denied) == [("denied", "Dana")]
    assert decisions(site.ended("mail")) == decisions(site.ended("edit")) == [("approved", "Dana")]
    assert site.writes() == ["mail stranger@example.com", "refund A 150"]


def test_settling_unknown_outcomes(site, visit):
    for run_id in ("happened", "again", "failed"):
        site.run('step c = charge(order: "A")', run_id)
    (site.folder / "mended").touch()
    page = visit(site)
    card(page, "happened").get_by_label("number").fill("9007199254740993")
    card(page, "happened").get_by_label("note").fill("007")
    press(card(page, "happened"), "It happened")
    press(card(page, "again"), "It did not: call again")
    press(card(page, "failed"), "Fail the step")
    assert site.ended("happened").result.output == {"number": 2**53 + 1, "note": "007"}
    assert site.ended("again").result.status == "completed" and site.writes() == ["charge A"]
    failed = site.ended("failed")
    assert failed.result.status == "failed" and decisions(failed) == [("resolved", "Dana")]


def answer_stay(form):
    form.get_by_label("nights").fill("2")
    form.get_by_label("room").select_option("twin")
    press(form, "Send answer")
    expect(form.get_by_role("alert")).to_have_text("accepts is missing.")
    form.get_by_label("accepts").select_option(label="No")
    press(form, "Send answer")


def test_a_wait_is_answered_on_a_live_page_and_a_later_timer_fires(site, visit):
    site.run(f'{STAY}\nstep s = sleep "1500ms"\noutput a', "a/b?c")
    page = visit(site, f"/run?id={quote('a/b?c')}")
    answer_stay(page.get_by_role("article"))
    expect(page.locator("#status")).to_have_text("completed")
    record = site.ended("a/b?c")
    assert record.result.output == {"accepts": False, "nights": 2, "room": "twin"}
    assert decisions(record) == [("answered", "Dana")]


def test_many_at_once_cover_only_what_was_selected(site, visit):
    site.run('step r = for n in [1, 2, 3] concurrency 3 { step p = refund(order: "A", cents: n) }', "loop")
    site.run(REFUND, "other")
    page = visit(site)
    page.get_by_label("Select all").check()
    card(page, "other").get_by_role("checkbox").uncheck()
    site.run(REFUND, "newcomer")
    expect(card(page, "newcomer")).to_be_visible()
    press(page, "Approve 3")
    site.ended("loop")
    page.get_by_label("Select all").check()
    page.get_by_label("Reason for denying").fill("Twice.")
    press(page, "Deny 2")
    assert all("Twice." in site.ended(each).result.errors[0].message for each in ("other", "newcomer"))
    assert site.writes() == ["refund A 1", "refund A 2", "refund A 3"]
    expect(page.locator(".closed")).to_have_count(5)
    press(page, "Clear answered")
    expect(page.get_by_text("Nothing waits for an answer.")).to_be_visible()


def test_a_decision_that_came_first_says_so(site, visit):
    site.run(REFUND, "r")
    stale, fresh = visit(site), visit(site)
    expect(card(stale, "r")).to_be_visible()
    expect(card(fresh, "r")).to_be_visible()
    stale.route("**/api/inbox*", lambda route: route.abort())
    expect(stale.locator("#offline")).to_contain_text("does not answer")
    pacc.deny("r", by="Eli", journal=site.journal)
    press(card(stale, "r"), "Approve")
    expect(card(stale, "r")).to_contain_text("Already denied by Eli. Your answer was not used.")
    expect(card(fresh, "r")).to_contain_text("Already denied by Eli.")
    assert site.writes() == []


def test_resume_retry_and_cancel(site, visit):
    site.run(REFUND, "ready")
    pacc.approve("ready", journal=site.journal)
    site.run("step b = balance()", "failed")
    site.run('step h = hold(order: "A") undo release(order: h)\nstep w = wait "never"', "held")
    page = visit(site, "/run?id=failed")
    (site.folder / "mended").touch()
    press(page, "Retry failed calls")
    expect(page.locator("#status")).to_have_text("completed")
    page.goto(f"{site.origin}/run?id=held")
    press(page, "Cancel run…")
    press(page, "Cancel and undo")
    expect(page.locator("#status")).to_have_text("cancelled")
    page.goto(f"{site.origin}/run?id=ready")
    expect(page.locator("#standing")).to_have_text("It is ready to go on.")
    # Neither serving nor looking has taken it up.
    assert site.writes() == ["release A"]
    press(page, "Resume")
    expect(page.locator("#status")).to_have_text("completed")


def test_the_list_searches_filters_and_pages(site, visit):
    for number in range(52):
        site.run("require false" if number == 7 else "require true", f"r{number}", scope=f"t{number % 2}")
    page = visit(site, "/runs")
    links = page.locator("tbody a")
    expect(links).to_have_count(50)
    press(page, "Older")
    expect(links).to_have_text(["r1", "r0"])
    page.get_by_label("Search runs").fill("R5")
    expect(links).to_have_text(["r51", "r50", "r5"])
    page.get_by_label("Scope").fill("t0")
    expect(links).to_have_text(["r50"])
    page.goto(f"{site.origin}/runs?status=failed")
    expect(links).to_have_text(["r7"])
    links.click()
    expect(page.locator("#status")).to_have_text("failed")


def test_users_text_stays_text(site, visit):
    text = "</script><img src=x onerror=alert(1)> $title &amp;"
    site.run("input t: string\nstep p = refund(order: t, cents: 1)", text, inputs={"t": text}, scope=text)
    page = visit(site, name=text)
    expect(page.locator("article pre").first).to_have_text(text)
    press(page, "Approve")
    expect(page.locator(".outcome")).to_have_text(f"Approved by {text}.")
    site.ended(text)
    for link in ("Runs", text):
        assert page.locator("img[src=x]").count() == 0
        page.get_by_role("link", name=link).click()
    expect(page.locator("#title")).to_contain_text(text)
    assert page.locator("img[src=x]").count() == 0


def test_requests_that_are_refused(site, visit, browser):
    site.run(REFUND, "r")
    cancel, token = {"run": "r", "action": "cancel"}, {"Authorization": f"Bearer {site.token}"}
    with httpx2.Client(base_url=site.origin, trust_env=False) as client:
        for path in ("/", "/runs", "/run?id=r", "/ui.js", "/api/inbox", "/nowhere", "/?token=é"):
            assert client.get(path).status_code == 403
        for header in (
            {"Host": "example.com"},
            {"Origin": "http://example.com"},
            {"Origin": "null"},
            {"Sec-Fetch-Site": "same-site"},
            {"Authorization": "Bearer wrong"},
        ):
            assert client.get("/api/inbox", headers=token | header).status_code == 403
            assert client.post("/api/actions", json=cancel, headers=token | header).status_code == 403
        assert client.get("/api/actions", params=cancel, headers=token).status_code == 405
        assert "frame-ancestors 'none'" in client.get(site.address).headers["content-security-policy"]
        # The cookie reads, and changes nothing.
        assert client.get("/api/inbox").status_code == 200
        assert client.post("/api/actions", json=cancel).status_code == 403
        for path in (
            "/api/runs?page=0",
            "/api/runs?status=x",
            "/api/inbox?from=x",
            f"/api/runs?page={10**30}",
        ):
            assert client.get(path).status_code == 400
        assert client.get("/run?id=nobody").status_code == 404
        assert client.post("/api/answers", content=b"{", headers=token).status_code == 400
        assert client.post("/api/answers", json={"by": " ", "answers": []}, headers=token).status_code == 400
    with browser.new_context() as stranger:
        page = stranger.new_page()
        assert page.goto(site.origin).status == 403
        expect(page.locator("body")).to_contain_text("needs its token")
    assert pacc.runs(journal=site.journal)[0].status == "waiting"


def private_tool(calls):
    @pacc.tool(effect="write", approval=True)
    def private() -> int:
        calls.append(1)
        return 1

    return private


def test_a_run_whose_tools_are_elsewhere_keeps_its_answer_and_says_so(site, visit):
    calls = []
    tool = private_tool(calls)
    site.run("step p = private()", "r", tools=[tool])
    page = visit(site)
    press(page, "Approve")
    expect(page.locator("#problems")).to_contain_text("private")
    assert aside(pacc.resume, "r", tools=[tool], journal=site.journal).status == "completed"
    expect(page.locator("#problems")).to_be_hidden()
    assert calls == [1]


def test_with_answer_only_the_services_runner_goes_on(tmp_path, visit):
    async def service():
        async with pacc.Runner(tools=[TOOLS], journal=site.journal) as runner:
            return await (await runner.get("r")).result()

    with serving(tmp_path, "--answer-only") as site:
        site.run(REFUND, "r")
        page = visit(site, "/run?id=r")
        press(page, "Approve")
        expect(page.locator("#standing")).to_contain_text("once a runner takes it up")
        page.wait_for_timeout(1000)
        assert site.writes() == []
        assert aside(asyncio.run, service()).status == "completed"
        expect(page.locator("#status")).to_have_text("completed")


def test_a_gateways_caller_is_told_the_address_without_the_token(site, visit):
    async def send():
        async with pacc.Gateway(tools=[TOOLS], journal=site.journal, workdir=site.folder) as gateway:
            return await gateway.session("s").run_plan(REFUND)

    answer = aside(asyncio.run, send())
    address = f"{site.origin}/?run={answer['run_id']}"
    assert address in str(answer["notes"]) and site.token not in str(answer)
    press(visit(site, address.removeprefix(site.origin)), "Approve")
    assert site.ended(answer["run_id"]).result.output == 200


def test_a_real_models_run(site, visit, local_model):
    plan = f'{REFUND}\nstep word = generate "Say hello." max_tokens 40\noutput word'
    site.run(plan, "r", model=local_model.name, base_url=local_model.base_url)
    page = visit(site, "/run?id=r")
    press(page, "Approve")
    record = site.ended("r")
    assert (record.result.status, record.result.usage.model_calls) == ("completed", 1), record.result.errors
    expect(page.locator("#status")).to_have_text("completed")
    expect(page.locator("#sections")).to_contain_text(record.result.output.strip()[:20])


def test_a_run_on_temporal(tmp_path, visit, cluster):
    cluster.start_workers(1, "ui", "--tools", TOOLS)
    engine = engine_of(cluster, "ui")
    with serving(tmp_path, *cluster.flags("ui")) as site:
        site.run(f"{REFUND}\n{STAY}\noutput [p, a.nights]", "hot", engine=engine)
        site.run(REFUND, "unwanted", engine=engine)
        page = visit(site)
        press(card(page, "hot"), "Edit cents")
        page.keyboard.type("1")
        cents = int(card(page, "hot").get_by_label("New cents").input_value())
        press(card(page, "hot"), "Approve with changes")
        answer_stay(page.get_by_role("article", name="guest of hot"))
        record = site.ended("hot", engine)
        assert record.result.output == [cents, 2] and cents != 200
        assert decisions(record) == [("approved", "Dana"), ("answered", "Dana")]
        page.get_by_role("link", name="Runs").click()
        page.get_by_role("link", name="unwanted").click()
        press(page, "Cancel run…")
        press(page, "Cancel the run")
        expect(page.locator("#status")).to_have_text("cancelled")
        expect(page.get_by_role("article")).to_contain_text("The run has been cancelled.")
