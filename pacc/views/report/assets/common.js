// The run's text reaches the document only through `make` and `textContent`, so it is never read as markup.
let run = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  for (const child of children.flat()) if (child) element.append(child);
  return element;
}

const make = (tag, attributes = {}, ...children) => filled(document.createElement(tag), attributes, children);
const draw = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const number = (count) => count.toLocaleString("en");
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
const moment = (time) => new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });

function duration(seconds) {
  const units = [[172800, 86400, "days"], [7200, 3600, "h"], [120, 60, "min"], [1, 1, "s"], [0, 0.001, "ms"]];
  const [, size, unit] = units.find(([least]) => seconds >= least);
  const amount = seconds / size;
  return `${Number(amount.toFixed(amount < 10 && unit === "s" ? 2 : amount < 10 ? 1 : 0))} ${unit}`;
}

function stateOfCall(call) {
  if (call.outcome === null) return "waiting";
  if (call.kind === "timer" || call.kind === "key") return "";
  return call.outcome === "returned" || call.outcome === "approved" ? "" : "failed";
}
