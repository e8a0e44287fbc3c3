// Fills in the heading, and keeps the graph, the timeline and the details in step with what is picked.
function showHeading() {
  const title = run.title || `Run ${run.run}`;
  document.title = `${title} · pacc`;
  byId("title").textContent = title;
  Object.assign(byId("status"), { className: `pill ${run.status}`, textContent: run.status });
  const about = [run.description, run.title && `Run ${run.run}`, run.scope && `scope ${run.scope}`, moment(run.began)];
  byId("about").textContent = about.filter(Boolean).join(" · ");
  const figures = [
    ["Time", duration(run.seconds)],
    ["Tool calls", number(run.usage.tool_calls)],
    ["Model calls", number(run.usage.model_calls)],
    ["Tokens", number(run.usage.tokens)],
  ];
  byId("figures").replaceChildren(...figures.map(([name, value]) => make("div", {}, make("dt", {}, name), make("dd", {}, value))));
  const urgent = run.notices.filter(({ kind }) => kind !== "warning");
  byId("notices").replaceChildren(...urgent.map(notice));
  byId("notices").hidden = !urgent.length;
}

function showVersion(version) {
  graph.show(version);
  for (const [other, button] of versionButtons) button.setAttribute("aria-pressed", other === version);
}

function pickRun() {
  byId("back").hidden = true;
  graph.pick(null);
  timeline.pick(null);
  timeline.restrict(() => true);
  describeRun();
}

function pickVersion(version) {
  pickRun();
  byId("back").hidden = false;
  showVersion(version);
  describeVersion(version);
}

function pickStep(version, step) {
  const id = version.prefix + step.id;
  const within = (call) => call.box === id || call.box?.startsWith(`${id}/`) || call.box?.startsWith(`${id}.else/`);
  byId("back").hidden = false;
  graph.pick(step.id);
  timeline.pick(null);
  timeline.restrict(within);
  describeStep(version, step, run.calls.filter((call) => call.box === id));
}

function pickCall(call) {
  byId("back").hidden = false;
  if (call.version) showVersion(call.version);
  graph.pick(call.version && call.box.slice(call.version.prefix.length));
  timeline.pick(call);
  describeCall(call);
}

function showRun() {
  versionButtons.clear();
  for (const version of run.versions.filter((each) => each.version)) {
    const button = make("button", { class: version.status, title: version.status }, `v${version.version}`);
    button.onclick = () => pickVersion(version);
    versionButtons.set(version, button);
  }
  byId("versions").replaceChildren(...versionButtons.values());
  for (const call of run.calls) call.version = run.versions.find((version) => call.box?.startsWith(version.prefix));
  showHeading();
  showVersion(run.versions.at(-1));
}

function update(content) {
  const scrolled = ["graph", "calls", "sections"].map((id) => [byId(id), byId(id).scrollTop]);
  const picked = timeline.picked?.id;
  run = content;
  showRun();
  const call = run.calls.find(({ id }) => id === picked);
  pickRun();
  if (call) pickCall(call);
  for (const [element, top] of scrolled) element.scrollTop = top;
}

const versionButtons = new Map();
const graph = new Graph(pickStep);
const timeline = new Timeline(pickCall);
byId("back").onclick = pickRun;
document.addEventListener("keydown", (event) => event.key === "Escape" && pickRun());
showRun();
pickRun();
window.paccReport = { update };
