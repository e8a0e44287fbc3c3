// The panel that shows what was picked: the whole run, a version of its plan, a step or a call.
const AWAITED = { person: "waits for a person", event: "waits for an event", timer: "sleeps" };
const MOST_FAILURES = 50;

const section = (heading, value, wide = false) =>
  make("div", { class: wide ? "wide" : "" }, make("h3", {}, heading), excerpt(value));

function showDetails(heading, facts, sections) {
  show("details-heading", heading);
  show("facts", facts.filter(Boolean).join(" · "));
  show("sections", sections);
}

const titled = (heading, ...children) => make("div", { class: "wide" }, make("h3", {}, heading), ...children);
const bullets = (texts) => make("ul", {}, texts.map((text) => make("li", {}, text)));
const mention = (row) => make("p", {}, linkTo(row.id, row.path), ` ${row.name}, ${took(row)}`);

function decisionText({ call, verb, by, at, args, note }) {
  const parts = [`${call}: ${verb}`, by && ` by ${by}`, `, ${moment(at)}`, args && `, with ${args}`, note && `. ${note}`];
  return parts.filter(Boolean).join("");
}

function describeRun() {
  const paused = run.pauses.reduce((total, [, length]) => total + length, 0);
  const facts = [
    "Pick a step or a call to see it",
    paused && `the timeline leaves out pauses of ${duration(paused)}`,
    run.unlisted && `this page leaves out ${counted(run.unlisted, "call")}`,
  ];
  const timed = run.rows.filter((row) => row.seconds);
  const [slowest] = slowestFirst(timed);
  showDetails("Run", facts, [
    timed.length > 1 && titled("Slowest call", mention(slowest)),
    run.decisions.length && titled("Decisions", bullets(run.decisions.map(decisionText))),
    run.inputs && section("Inputs", run.inputs),
    run.output && section("Output", run.output),
    run.versions.filter((version) => version.version).flatMap(versionStory),
    run.verdicts.filter((verdict) => verdict.version > run.versions.length).map(describeVerdict),
    run.warnings.length && titled("Warnings", make("ul", {}, run.warnings.map(notice))),
  ]);
}

function describeVersion(version) {
  const calls = version.planner.map((id) => rowsById.get(id)).filter(Boolean);
  showDetails(`Version ${version.version}`, [version.status, counted(version.count, "step")], [
    calls.length && titled(calls.length === 1 ? "The planner's call" : "The planner's calls", calls.map(mention)),
    versionStory(version),
    section("Plan", version.text, true),
    calls.length && rowSections(calls.at(-1)),
  ]);
}

function versionStory({ version, changes, findings }) {
  const look = (line) => ({ "+": "added", "-": "removed", "@": "hunk" })[line[0]] ?? "";
  const lines = changes?.map((line) => make("span", { class: look(line) }, line));
  return [
    changes && titled(`What version ${version} changed`, make("pre", { tabindex: 0 }, lines)),
    ...run.verdicts.filter((verdict) => verdict.version === version).map(describeVerdict),
    findings.length && titled(`Why version ${version} failed`, bullets(findings)),
  ];
}

function describeVerdict({ version, subject, step, passed, score, reasoning, issues, suggestions }) {
  const author = version > run.versions.length ? "the fallback" : `version ${version}`;
  const opinion = `${passed ? "passed" : "failed"}, score ${score}`;
  return titled(
    `Verdict on ${step ? `step ${step}` : `the ${subject}`} of ${author}`,
    make("p", {}, pill(passed ? "completed" : "failed", opinion), " ", reasoning),
    bullets([...issues.map((text) => `Issue: ${text}`), ...suggestions.map((text) => `Suggestion: ${text}`)]),
  );
}

// The rows at which a step, or one inside it, failed. An attempt that a retry made good is not among them.
const failuresOf = (rows) => rows.filter((row) => row.step_failed);

function describeStep(version, step, rows) {
  const endings = Object.entries(step.endings);
  const once = endings.length === 1 && endings[0][1] === 1;
  const states = endings.map(([state, count]) => (once ? state : `${number(count)} ${state}`));
  const value = version === run.versions.at(-1) && step.endings.completed && new Map(run.values).get(step.path);
  const failures = failuresOf(rows);
  const isOneCall = once && rows.length === 1 && rows[0].path === step.path;
  const more = failures.length - MOST_FAILURES;
  const failure = (row) => section(["Failed: ", linkTo(row.id, row.path)], row.sections[0][1], true);
  showDetails(step.path, [states.join(", ") || "not run", step.effect, step.line && `line ${step.line}`], [
    isOneCall
      ? rowSections(rows[0])
      : [
          failures.slice(0, MOST_FAILURES).map(failure),
          more > 0 && titled(`${number(more)} more failed`, "Filter the timeline for “failed” to see them."),
          section("Does", { text: step.does }),
          value && section("Value", value),
        ],
  ]);
}

function describeRow(row) {
  const facts = [
    row.path,
    row.kind !== "step" && row.id !== row.path && `call ${row.id}`,
    row.undo && "an undo",
    (row.state === "waiting" && AWAITED[row.kind]) || row.ending,
    Number.isFinite(row.seconds) && duration(row.seconds),
    row.state === "interrupted" && "its length is not known",
    row.tokens !== undefined && counted(row.tokens, "token"),
    row.critical && "on the critical path",
  ];
  showDetails(row.name, facts, rowSections(row));
}

function rowSections(row) {
  const decision = run.decisions.find(({ call }) => call === row.id);
  return [
    decision && titled("Decision", make("p", {}, decisionText(decision))),
    row.sections.map(([heading, value]) => section(heading, value, row.kind === "model" || heading === "Error")),
  ];
}
