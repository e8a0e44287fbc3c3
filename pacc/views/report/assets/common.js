// The run's text reaches the document only through `make` and `textContent`, so it is never read as markup.
const byId = (id) => document.getElementById(id);
// The page's content, and its rows by id. A server may replace them while the page is open.
let run, rowsById;

function load(content) {
  run = content;
  const following = Map.groupBy(run.failed_steps, (step) => step.after);
  run.rows = run.calls.flatMap((call) => [call, ...(following.get(call.id) ?? [])]).concat(following.get(null) ?? []);
  rowsById = new Map(run.rows.map((row) => [row.id, row]));
  for (const row of run.rows) row.version = run.versions.find((version) => row.box?.startsWith(version.prefix));
}

function filled(element, attributes, children = []) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  for (const child of children.flat(Infinity)) if (child) element.append(child);
  return element;
}

const make = (tag, attributes = {}, ...children) => filled(document.createElement(tag), attributes, children);
const draw = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// Children that are already as they should be stay, with their focus, selection and scrolling.
function show(id, ...children) {
  const parent = byId(id);
  const old = [...parent.childNodes];
  const wanted = [...make("div", {}, children).childNodes];
  wanted.forEach((node, index) => {
    if (!old[index]) parent.append(node);
    else if (!old[index].isEqualNode(node)) old[index].replaceWith(node);
  });
  for (const node of old.slice(wanted.length)) node.remove();
}

const number = (count) => count.toLocaleString("en");
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
const moment = (time) => new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });

// For each unit: from how many seconds on it is used, and how many it has.
const UNITS = [[172800, 86400, "days"], [7200, 3600, "h"], [120, 60, "min"], [1, 1, "s"], [0, 0.001, "ms"]];
const unitFor = (seconds) => UNITS.find(([least]) => seconds >= least).slice(1);

function duration(seconds) {
  const [size, unit] = unitFor(seconds);
  const amount = seconds / size;
  return `${Number(amount.toFixed(amount < 10 && unit === "s" ? 2 : amount < 10 ? 1 : 0))} ${unit}`;
}

const pill = (state, text) => make("span", { class: `pill ${state}` }, text);

// A button that picks a row, or only its text if the page has no such row.
const linkTo = (id, text) =>
  rowsById.has(id) ? make("button", { class: "lead", "data-row": id }, text) : make("code", {}, text);

const cutNote = (value) => value.cut && make("p", { class: "muted" }, "Cut short here. `pacc show --json` prints it all.");
const excerpt = (value) => [value.text && make("pre", { tabindex: 0 }, value.text), cutNote(value)];

// Where a key leads in a list, or undefined if it is not one that moves.
function moved(key, position, length, page) {
  const steps = { ArrowDown: 1, ArrowUp: -1, PageDown: page, PageUp: -page, Home: -length, End: length };
  if (key in steps && length) return Math.min(Math.max(position + steps[key], 0), length - 1);
}
