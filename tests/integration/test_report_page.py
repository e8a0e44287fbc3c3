"""Reports in headless Chromium, and graphs in the real Mermaid and Graphviz."""

import itertools
import json
import re
import shlex
import subprocess
import sys
import time
from pathlib import Path
from xml.etree import ElementTree

import pytest
from playwright.sync_api import expect

import pacc
from pacc.analysis.phrases import one_line
from pacc.engine.runs import load_record
from pacc.testing import ScriptedModel
from pacc.views.graph import as_dot, as_mermaid, ir_graph, step_graph
from pacc.views.report.content import content_of
from support.browser import aside, browser  # noqa: F401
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
CRASHING_TOOLS = """
import os
import pacc

look = pacc.tool(name="look", effect="read")(lambda: 1)
crash = pacc.tool(name="crash", effect="write")(lambda: os._exit(9))
"""
# WCAG's ratio, between the colours that the browser paints.
CONTRAST = """(pill, state) => {
  pill.className = `pill ${state}`;
  const canvas = document.createElement("canvas").getContext("2d", { willReadFrequently: true });
  const luminance = (...layers) => {
    for (canvas.fillStyle of layers) canvas.fillRect(0, 0, 1, 1);
    const linear = (byte) => (byte <= 10 ? byte / 3294.6 : ((byte / 255 + 0.055) / 1.055) ** 2.4);
    const [red, green, blue] = [...canvas.getImageData(0, 0, 1, 1).data].map(linear);
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05;
  };
  const { color, backgroundColor } = getComputedStyle(pill);
  const ratio = luminance(getComputedStyle(document.body).backgroundColor, backgroundColor) / luminance(color);
  return Math.max(ratio, 1 / ratio);
}"""
AWKWARD_STEPS = {"steps": [step(name, "write") for name in AWKWARD_IDS]}


@pytest.fixture
def page(browser):  # noqa: F811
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
    def visit(plan=None, tools=TOOLS, **options):
        if plan is not None:
            aside(pacc.run, plan, tools=tools, journal=JOURNAL, run_id="r", **options)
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
    assert "pacc signal r go [JSON]" in page.locator("#questions").text_content()
    assert "Its time is up at" in page.locator("#questions").text_content()
    assert "scope tenant-7" in page.locator("#about").text_content() and "u-81" not in page.content()
    decisions = page.locator("#sections").text_content()
    assert "a:approval: approved by <b>dana</b>" in decisions and AWKWARD in decisions
    pacc.cancel("r", undo=True)
    aside(pacc.resume, "r", **options)
    report()
    assert page.locator("#status").text_content() == "cancelled"
    assert page.locator(".row b").all_text_contents() == ["hire", "hire", "sleep", "wait", "↶ write"]
    assert page.locator(".row.failed, .waiting, .unfinished, .question, .command").count() == 0
    page.locator(".box.abandoned").click()
    assert page.locator("#facts").text_content().startswith("abandoned")


def test_users_text_stays_text(report, page):
    report(awkward_plan())
    assert page.locator("h1").text_content() == AWKWARD
    assert AWKWARD in page.locator("#notices").text_content()
    page.locator(".row").first.click()
    assert page.locator("#sections pre").last.text_content() == f'"{AWKWARD}"'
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


def test_each_question_has_its_own_arguments_and_a_command_that_works(report, page, cli):
    report("step l = for x in [200, 9000, 35] concurrency 3 { step p = pay(amount: x) }")
    questions = page.locator(".question")
    expect(questions.locator("pre")).to_contain_text(['"amount": 200', '"amount": 9000', '"amount": 35'])
    expect(questions.locator(".lead")).to_have_text(["l[0].p", "l[1].p", "l[2].p"])
    expect(page.locator("#next .command")).to_have_text("pacc resume r")
    deny = questions.nth(1).locator(".command").last.text_content()
    assert cli(*shlex.split(deny)[1:]).status == 0
    report()
    expect(questions.locator("pre")).to_contain_text(['"amount": 200', '"amount": 35'])
    expect(questions).to_have_count(2)


def test_a_call_that_a_crash_cut_off_has_no_length(report, page, cli):
    (cli.folder / "tools.py").write_text(CRASHING_TOOLS)
    (cli.folder / "p.plan").write_text("step a = look()\nstep b = crash()")
    command = [
        Path(sys.executable).with_name("pacc"),
        "run",
        "p.plan",
        "--tools",
        "tools.py",
        "--run-id",
        "r",
    ]
    assert subprocess.run(command, capture_output=True, check=False).returncode == 9
    report()
    expect(page.locator("#next")).to_have_text(
        "Its process stopped before the end. Continue it with pacc resume r"
    )
    expect(page.locator(".took").last).to_have_text("cut off")
    before = page.locator("#figures dd").first.text_content()
    assert aside(cli, "resume", "r").status == 3
    report()
    expect(page.locator("#figures dd").first).to_have_text(before)
    expect(page.locator(".took").nth(1)).to_have_text("cut off")
    expect(page.locator("#facts")).to_contain_text("leaves out pauses")
    expect(page.locator(".question .command").nth(1)).to_contain_text("--retry")


@pytest.mark.parametrize(
    ("body", "error"),
    [
        ("if x === 70 { step q = flaky() }", "It is down."),
        ('require x !== 70 else "Not seventy."', "Not seventy."),
    ],
)
def test_every_sign_of_a_failed_item_leads_to_it(report, page, body, error):
    report(f"step l = for x in {list(range(90))} {{ step a = read(value: x)  step b = {body} }}")
    picked = page.locator("#picked-row")
    for sign in ("#notices .lead", ".box.failed .name >> nth=0", ".box.failed .name >> nth=-1"):
        page.locator(sign).click()
        expect(picked).to_contain_text("l[70].b")
        expect(picked).to_be_in_viewport()
        expect(page.locator("#sections")).to_contain_text(error)
        page.keyboard.press("Escape")
    page.get_by_label("Filter calls").fill("failed")
    assert {re.search(r"\[\d+", text)[0] for text in page.locator(".row").all_text_contents()} == {"[70"}
    page.locator(".row").last.click()
    expect(page.locator("#sections")).to_contain_text(error)


def test_the_slowest_call_and_the_critical_path_are_found(report, page):
    plan = """
    step first = read(value: 0.1)
    step other = read()
    step between = first + 0.4
    step slow = nap(seconds: between)
    """
    report(plan, tools=[*TOOLS, pacc.tool(name="nap", effect="read")(lambda seconds: time.sleep(seconds))])
    expect(page.locator(".box.critical .name")).to_have_text(["first", "between", "slow"])
    expect(page.locator(".arrow.critical")).to_have_count(2)
    page.locator("#sections .lead").click()
    expect(page.locator("#details-heading")).to_have_text("nap")
    page.get_by_label("Slowest first").check()
    expect(page.locator(".row b").first).to_have_text("nap")


def test_labels_stay_legible(report, page):
    name = "look_up_" + "customer_" * 6
    plan = f"step {'orders_' * 6} = for x in ['123', 123] {{ step {'found_' * 6} = {name}(value: x) }}"
    report(plan, tools=[pacc.tool(name=name, effect="read")(lambda value: value)])
    for position, shown in enumerate(['"123"', "123"]):
        page.locator(".row", has_text=f"[{position}]").click()
        expect(page.locator("#sections pre").last).to_have_text(shown)
    content = json.loads(page.locator("#data").text_content())
    for width in (340, 950, 1600):
        page.set_viewport_size({"width": width, "height": 800})
        index, cell = (page.locator(each).first.bounding_box() for each in (".index", ".who"))
        assert index["width"] > 20 and index["x"] + index["width"] <= cell["x"] + cell["width"]
        for seconds in (0.00013, 0.0042, 0.9, 2.3, 130, 610, 8000, 200_000):
            page.evaluate("content => paccReport.update(content)", content | {"seconds": seconds})
            labels = page.locator("#ticks span").evaluate_all(
                "all => all.map(each => [each.textContent, each.offsetLeft, each.offsetLeft + each.offsetWidth])"
            )
            assert labels and all(a[0] != b[0] and a[2] <= b[1] for a, b in itertools.pairwise(labels))


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_pills_have_enough_contrast(report, page, scheme):
    page.emulate_media(color_scheme=scheme)
    report("step a = 1")
    for state in ("completed", "failed", "waiting", "cancelled"):
        assert page.locator("#status .pill").evaluate(CONTRAST, state) >= 4.5


def test_on_a_phone_a_tap_shows_its_details_and_stays_in_sight(report, page):
    page.set_viewport_size({"width": 380, "height": 700})
    report(f"step l = for x in {list(range(30))} {{ step a = read(value: x) }}")
    for tapped, picked in ((".box .name >> nth=-1", ".box.picked .name"), (".row >> nth=15", "#picked-row")):
        page.locator(tapped).click()
        expect(page.locator("#sections h3").first).to_be_in_viewport()
        assert page.locator(picked).bounding_box()["y"] < page.locator("#details").bounding_box()["y"]
        page.get_by_role("button", name="Whole run").click()


def test_the_keyboard_reaches_everything_and_keeps_its_place(report, page):
    report({"steps": [step(f"s{n}", "write") for n in range(200)]})
    stops = []
    for _ in range(7):
        page.keyboard.press("Tab")
        stops.append(page.evaluate("document.activeElement.id"))
    assert "filter" in stops
    page.locator(".box").first.focus()
    for key in ("End", "ArrowUp", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#details-heading")).to_have_text("s198")
    page.keyboard.press("Escape")
    page.locator("#calls").focus()
    places = []
    for key in ("ArrowDown", "PageDown", "PageDown", "ArrowDown", "PageUp", "End", "Home"):
        page.keyboard.press(key)
        expect(page.locator("#picked-row")).to_be_in_viewport()
        places.append(int(page.locator("#picked-row").get_attribute("aria-posinset")))
    leap = places[1] - 1
    assert leap > 1 and places == [1, 1 + leap, 1 + 2 * leap, 2 + 2 * leap, 2 + leap, 200, 1]


def test_an_update_keeps_the_pick_filter_zoom_scrolling_and_focus(report, page):
    steps = [step(f"s{n}", "write") for n in range(100)]
    report({"steps": [*steps, step("p", "pay", amount=1), step("z", "write")]})
    page.get_by_label("Filter calls").fill("write")
    page.locator("#calls").focus()
    for _ in range(5):
        page.keyboard.press("PageDown")
    page.get_by_label("Zoom in").click()
    page.locator(".box.picked").focus()
    state = """() => [calls.scrollTop, graph.scrollTop, graph.firstChild.getAttribute("width"), facts.textContent,
        document.activeElement.ariaLabel.split(",")[0]]"""
    before = page.evaluate(state)
    pacc.approve("r")
    aside(pacc.resume, "r", tools=TOOLS)
    page.evaluate(
        "content => paccReport.update(content)", json.loads(json.dumps(content_of(load_record("r", JOURNAL))))
    )
    expect(page.locator("#status")).to_have_text("completed")
    expect(page.locator("#shown")).to_have_text("101 of 103 calls")
    assert page.evaluate(state) == before and all(before)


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
    expect(page.locator("#picked-row")).to_contain_text("plan1")
    page.locator("#sections").get_by_role("button", name="plan1").click()
    expect(page.locator("#sections")).to_contain_text("Finish the text.")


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
