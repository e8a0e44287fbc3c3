// Keeps the graph, the timeline and the details in step with what is picked.

// What is picked, by id, so that it outlives an update: a version's `prefix`, a `step` in it, and a `row`. The first
// two narrow the timeline. With none of them, it is the whole run.
let picked = {};
// The version in the graph. Until one is chosen, it is the latest.
let shownPrefix = null;

const versionAt = (prefix) => run.versions.find((version) => version.prefix === prefix);

function rowsWithin(version, step) {
  if (!version) return run.rows;
  if (!step) return run.rows.filter((row) => row.version === version || version.planner.includes(row.id));
  const id = version.prefix + step.id;
  return run.rows.filter(({ box }) => box === id || box?.startsWith(`${id}/`) || box?.startsWith(`${id}.else/`));
}

function render() {
  const version = versionAt(picked.prefix);
  const step = version?.steps.find(({ id }) => id === picked.step);
  const rows = rowsWithin(version, step);
  const row = rowsById.get(picked.row);
  // A step leads to its first failure, and a version to the call that wrote it.
  const marked = row ?? (step ? failuresOf(rows)[0] : rowsById.get(version?.planner.at(-1)));
  const shown = versionAt(shownPrefix) ?? run.versions.at(-1);
  showVersions(shown);
  graph.show(shown);
  graph.pick(row?.version ? row.box.slice(row.version.prefix.length) : step?.id);
  timeline.show(rows, marked);
  if (row) describeRow(row);
  else if (step) describeStep(version, step, rows);
  else if (version) describeVersion(version);
  else describeRun();
  document.body.classList.toggle("has-pick", Boolean(row ?? version));
}

function showVersions(shown) {
  const hadFocus = byId("versions").contains(document.activeElement) && document.activeElement.dataset.prefix;
  const button = ({ version, status, prefix }) => {
    const attributes = { class: status, title: status, "data-prefix": prefix, "aria-pressed": prefix === shown.prefix };
    return make("button", attributes, `v${version}`);
  };
  show("versions", run.versions.filter((each) => each.version).map(button));
  if (hadFocus) byId("versions").querySelector(`[data-prefix="${hadFocus}"]`)?.focus({ preventScroll: true });
}

function pick(what) {
  const hadFocus = byId("details").contains(document.activeElement);
  picked = what;
  shownPrefix = rowsById.get(what.row)?.version?.prefix ?? what.prefix ?? shownPrefix;
  render();
  graph.revealPicked();
  timeline.revealPicked();
  byId("sections").scrollTop = 0;
  // The button that was pressed there is gone.
  if (hadFocus) byId(document.body.classList.contains("has-pick") ? "sections" : "calls").focus({ preventScroll: true });
}

// On a narrow screen the details cover the bottom, and must not cover what was picked. On a wide one, banners can push
// them out of sight.
function pickAndShow(what, source) {
  pick(what);
  const isSheet = getComputedStyle(byId("details")).position === "fixed";
  (isSheet ? source() : byId("details"))?.scrollIntoView({ block: "nearest" });
}

function onClick({ target }) {
  const button = target.closest("button[data-row], button[data-prefix]");
  if (!button || isTheServers(button)) return;
  timeline.clearFilter();
  pickAndShow({ ...button.dataset }, () => button);
}

const isTheServers = (element) => element.closest("#answers, #bar");

function update(content) {
  load(content);
  showBanners();
  render();
}

const graph = new Graph((prefix, step) => pickAndShow({ prefix, step }, () => graph.pickedBox?.querySelector(".name")));
const timeline = new Timeline((row) => pickAndShow({ ...picked, row }, () => byId("picked-row")));
byId("back").onclick = () => pick({});
byId("skip").onclick = () => byId("filter").focus();
byId("critical").addEventListener("change", ({ target }) => graph.stressCriticalPath(target.checked));
document.addEventListener("click", onClick);
document.addEventListener("keydown", ({ key, target }) => key === "Escape" && !isTheServers(target) && pick({}));
update(JSON.parse(byId("data").textContent));
window.paccReport = { update };
