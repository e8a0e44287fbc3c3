"""Reports in headless Chromium, and graphs in the real Mermaid and Graphviz."""

import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from xml.etree import ElementTree

import pytest
from playwright.sync_api import expect, sync_playwright

import pacc
from pacc.analysis.phrases import one_line
from pacc.testing import ScriptedModel
from pacc.views.graph import as_dot, as_mermaid, ir_graph, step_graph
from support.views import AWKWARD, TOOLS, awkward_plan, run_an_agent_that_replans, step, work_of

JOURNAL = ".pacc/runs.db"
MERMAID = Path(__file__).parents[2] / ".cache/mermaid/node_modules/mermaid/dist/mermaid.min.js"
EVERY_FORM = """
require true
step a after none = write()
step b after none = write()
step rows = for x in [1, 2] { step c = try judged()  step d = if c.ok { step e = 1 } else { step f = do { } } }
step again = repeat 2 { step g = parallel [read(), read() generate "Hi."] } until true
step t = task "Go." using read
validate read()
on_success write()
on_failure write()
"""
AWKWARD_IDS = [
    AWKWARD[:45],
    AWKWARD[45:],
    "%%{init: {}}%% fa:fa-car $$x$$ _a_",
    "1. x",
    "- y",
    "end",
    "a\\",
    "www.a.b é 語",
]
AWKWARD_STEPS = {"steps": [step(name, "write") for name in AWKWARD_IDS]}


def aside(function, *arguments, **options):
    """Playwright keeps an event loop running in this thread, and a run needs one of its own."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function, *arguments, **options).result()


@pytest.fixture(scope="module")
def browser():
    executable = shutil.which(os.environ.get("CHROMIUM", "chromium"))
    assert executable, "Run tests/integration/setup/views.sh first."
    expect.set_options(timeout=120_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable)


@pytest.fixture
def page(browser):
    """It fails the test on any error, dialog or request."""
    context = browser.new_context(offline=True, viewport={"width": 1280, "height": 800})
    context.set_default_timeout(120_000)
    opened, complaints = context.new_page(), []
    opened.on("pageerror", complaints.append)
    opened.on("console", lambda message: message.type == "error" and complaints.append(message.text))
    opened.on("dialog", lambda dialog: (complaints.append(dialog.message), dialog.dismiss()))
    opened.on("request", lambda request: request.url.endswith("/r.html") or complaints.append(request.url))
    yield opened
    context.close()
    assert complaints == []


@pytest.fixture
def report(cli, page):
    def visit(plan=None, **options):
        if plan is not None:
            aside(pacc.run, plan, tools=TOOLS, journal=JOURNAL, run_id="r", **options)
        assert cli("report", "r", "-o", "r.html").status == 0
        page.goto((cli.folder / "r.html").as_uri())

    return visit


def test_decisions_waits_and_undos(report, page):
    gated = pacc.tool(name="hire", approval=True)(lambda: 1)
    plan = 'step a = hire() undo write()\nstep s = sleep "1ms"\nstep w = wait "go" within "3d"'
    options = {"tools": [*TOOLS, gated], "journal": JOURNAL}
    aside(pacc.run, plan, run_id="r", scope="tenant-7", values={"user": "u-81"}, **options)
    pacc.approve("r", by="<b>dana</b>", note=AWKWARD)
    aside(pacc.resume, "r", **options)
    report()
    assert "Its time is up at" in page.locator("#notices").text_content()
    assert "scope tenant-7" in page.locator("#about").text_content() and "u-81" not in page.content()
    decisions = page.locator("#sections").text_content()
    assert "a:approval: approved by <b>dana</b>" in decisions and AWKWARD in decisions
    pacc.cancel("r", undo=True)
    aside(pacc.resume, "r", **options)
    report()
    assert page.locator("#status").text_content() == "cancelled"
    assert page.locator(".row b").all_text_contents() == ["hire", "hire", "sleep", "wait", "↶ write"]
    assert page.locator(".row.failed").count() == 0


def test_users_text_stays_text(report, page):
    report(awkward_plan())
    assert page.locator("h1").text_content() == AWKWARD
    assert AWKWARD in page.locator("#notices").text_content()
    page.locator(".row").first.click()
    assert page.locator("#sections pre").last.text_content() == AWKWARD
    page.locator(".box[role]").last.click()
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 2)


def test_a_step_leads_to_its_calls_and_a_call_to_its_prompt(report, page):
    plan = 'step l = for x in [1, 2, 3] { step a = read(value: x) }\nstep g = generate "Sum up." context l'
    report(plan, model=ScriptedModel([pacc.ModelReply("Six.", tokens=21)]))
    expect(page.locator(".row")).to_have_count(4)
    page.locator(".box.block").click(position={"x": 20, "y": 12})
    expect(page.locator(".row")).to_have_count(3)
    page.keyboard.press("Escape")
    page.get_by_label("Critical path only").check()
    expect(page.locator(".row")).to_have_count(2)
    page.locator("#calls").focus()
    page.keyboard.press("ArrowDown")
    page.keyboard.press("ArrowDown")
    expect(page.locator("#facts")).to_contain_text("21 tokens")
    expect(page.locator("#sections")).to_contain_text("Sum up.")
    expect(page.locator(".box.picked .name")).to_have_text("g")


def test_it_shows_what_waits(report, page):
    report("step p = pay(amount: 12)")
    expect(page.locator("#notices")).to_contain_text("`pay` needs approval.")
    expect(page.locator("#sections")).to_contain_text('"amount": 12')


def test_a_run_without_calls(report, page):
    report("step a = 1 + 1")
    expect(page.locator("#rows")).to_have_text("No calls.")
    expect(page.locator("#sections pre")).to_have_text("2")


def test_an_agents_versions_and_verdicts(report, page):
    aside(run_an_agent_that_replans, JOURNAL, "r")
    report()
    expect(page.locator(".removed")).to_contain_text("draft")
    expect(page.locator(".added")).to_contain_text("final")
    page.get_by_role("button", name="v1").click()
    expect(page.locator("#sections")).to_contain_text("Issue: It is only a draft.")
    assert AWKWARD in page.locator("#sections").text_content()


def test_an_agent_that_never_had_a_plan(report, page):
    agent = pacc.Agent(tools=TOOLS, model=ScriptedModel(lambda _: "No."), max_repairs=0)
    aside(agent.run, "Go.", journal=JOURNAL, run_id="r")
    report()
    expect(page.locator("#graph")).to_have_text("No plan compiled.")


def test_a_thousand_steps_with_large_values(report, page, cli):
    steps = [step(f"s{n}", "write", to=f"number {n}", value={"$ref": "text"}) for n in range(1000)]
    report({"steps": [{"id": "text", "value": "word " * 10_000}, *steps]})
    assert (cli.folder / "r.html").stat().st_size < 8_000_000
    assert page.locator(".box").count() == 1001 and page.locator(".row").count() < 100
    page.locator("#calls").evaluate("list => { list.scrollTop = list.scrollHeight }")
    page.locator(".row", has_text="s999").click()
    expect(page.locator(".box.picked")).to_be_in_viewport()
    expect(page.locator("#sections")).to_contain_text("Cut short")
    page.get_by_label("Filter calls").fill("number 777")
    expect(page.locator(".row")).to_have_count(1)


def test_it_follows_the_colour_scheme_and_fits_a_phone(report, page):
    report(EVERY_FORM, model=ScriptedModel(lambda _: "Done."))
    backgrounds = set()
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        backgrounds.add(page.locator("body").evaluate("body => getComputedStyle(body).backgroundColor"))
    assert len(backgrounds) == 2
    page.set_viewport_size({"width": 380, "height": 700})
    assert page.locator("html").evaluate("html => html.scrollWidth") <= 380


@pytest.mark.parametrize("make_graph", [step_graph, ir_graph])
def test_graphviz_draws_the_dot(make_graph):
    def labels(plan):
        dot = as_dot(make_graph(work_of(plan).ir))
        done = subprocess.run(["dot", "-Tsvg"], input=dot.encode(), capture_output=True, check=True)
        assert done.stderr == b""
        return [text.text for text in ElementTree.fromstring(done.stdout).iterfind(".//{*}text")]

    assert "on_failure" in labels(EVERY_FORM)
    if make_graph is step_graph:
        assert {one_line(name) for name in AWKWARD_IDS} <= set(labels(AWKWARD_STEPS))


@pytest.mark.parametrize("make_graph", [step_graph, ir_graph])
def test_mermaid_draws_the_graph(page, make_graph):
    page.add_script_tag(path=MERMAID)

    def labels(plan):
        page.evaluate(
            "async text => { document.body.innerHTML = (await mermaid.render(`g${text.length}`, text)).svg }",
            as_mermaid(make_graph(work_of(plan).ir)),
        )
        assert page.locator("img, a, strong, em, code").count() == 0
        # It wraps lines where it likes.
        return "".join("".join(page.locator("svg text").all_text_contents()).split())

    assert "on_failure" in labels(EVERY_FORM)
    if make_graph is step_graph:
        shown = labels(AWKWARD_STEPS)
        assert all(one_line(name).replace(" ", "") in shown for name in AWKWARD_IDS)
