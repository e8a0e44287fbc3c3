// The panel that shows what was picked: the whole run, a version of its plan, a step or a call.
const AWAITED = { person: "waits for a person", event: "waits for an event", timer: "sleeps" };

function section(heading, value, wide = false) {
  return make(
    "div",
    { class: wide ? "wide" : "" },
    make("h3", {}, heading),
    value.text && make("pre", { tabindex: 0 }, value.text),
    value.cut && make("p", { class: "muted" }, "Cut short here. `pacc show --json` prints it all."),
  );
}

function showDetails(heading, facts, sections) {
  byId("details-heading").textContent = heading;
  byId("facts").textContent = facts.filter(Boolean).join(" · ");
  byId("sections").replaceChildren(...sections.flat().filter(Boolean));
  byId("sections").scrollTop = 0;
}

const titled = (heading, ...children) => make("div", { class: "wide" }, make("h3", {}, heading), ...children);
const bullets = (texts) => make("ul", {}, texts.map((text) => make("li", {}, text)));

function notice({ kind, code, where, message, until }) {
  const pill = make("span", { class: `pill ${kind}` }, code ? `${kind}: ${code}` : kind);
  return make("li", { class: "notice" }, pill, make("code", {}, where), message, until && ` Its time is up at ${moment(until)}.`);
}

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
  const question = run.calls.find((call) => call.kind === "person" && !call.ending);
  const warnings = run.notices.filter(({ kind }) => kind === "warning");
  showDetails("Run", facts, [
    question && section(`Waiting: the arguments of ${question.name}`, question.sections[0][1]),
    run.decisions.length && titled("Decisions", bullets(run.decisions.map(decisionText))),
    run.inputs && section("Inputs", run.inputs),
    run.output && section("Output", run.output),
    run.versions.filter((version) => version.version).flatMap(versionStory),
    run.verdicts.filter((verdict) => verdict.version > run.versions.length).map(describeVerdict),
    warnings.length && titled("Warnings", make("ul", {}, warnings.map(notice))),
  ]);
}

function describeVersion(version) {
  showDetails(`Version ${version.version}`, [version.status, counted(version.count, "step")], [
    versionStory(version),
    section("Plan", version.text, true),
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
    make("p", {}, make("span", { class: `pill ${passed ? "completed" : "failed"}` }, opinion), " ", reasoning),
    bullets([...issues.map((text) => `Issue: ${text}`), ...suggestions.map((text) => `Suggestion: ${text}`)]),
  );
}

function describeStep(version, step, calls) {
  const endings = Object.entries(step.endings);
  const once = endings.length === 1 && endings[0][1] === 1;
  const states = endings.map(([state, count]) => (once ? state : `${number(count)} ${state}`));
  const value = version === run.versions.at(-1) && step.endings.completed && new Map(run.values).get(step.path);
  showDetails(step.path, [states.join(", ") || "not run", step.effect, step.line && `line ${step.line}`], [
    calls.length === 1 ? callSections(calls[0]) : [section("Does", { text: step.does }), value && section("Value", value)],
  ]);
}

function describeCall(call) {
  const [start, end] = call.span;
  const facts = [
    call.id,
    call.undo && "an undo",
    call.ending ?? AWAITED[call.kind] ?? "has no outcome",
    call.outcome && !call.waits && duration(end - start),
    call.tokens !== undefined && counted(call.tokens, "token"),
    call.critical && "on the critical path",
  ];
  showDetails(call.name, facts, callSections(call));
}

function callSections(call) {
  const decision = run.decisions.find((each) => each.call === call.id);
  return [
    ...(decision ? [titled("Decision", make("p", {}, decisionText(decision)))] : []),
    ...call.sections.map(([heading, value]) => section(heading, value, call.kind === "model" || heading === "Error")),
  ];
}
