// A run's text reaches the document only through `make` and `textContent`, so it is never read as markup.
const byId = (id) => document.getElementById(id);

function make(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children.flat().filter(Boolean));
  return element;
}

// Messages put names between backticks.
const worded = (text) => text.split(/`([^`\n]+)`/).map((part, index) => (index % 2 ? make("code", {}, part) : part));
const moment = (time) => new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
const linkTo = (run, text = run) => make("a", { href: `/run?${new URLSearchParams({ id: run })}` }, text);

// An element that a screen reader watches is written only when its text changes.
function say(element, text) {
  element.hidden = !text;
  if (element.said !== text) element.replaceChildren(...worded((element.said = text) || ""));
}

const query = new URLSearchParams(location.search);

function withQuery(changes) {
  const changed = new URLSearchParams(query);
  for (const [name, value] of Object.entries(changes)) value ? changed.set(name, value) : changed.delete(name);
  return changed;
}

function setQuery(changes) {
  for (const [name, value] of Object.entries(changes)) value ? query.set(name, value) : query.delete(name);
  history.replaceState(null, "", location.pathname + (query.size ? `?${query}` : ""));
}

if (query.has("token")) {
  localStorage.token = query.get("token");
  setQuery({ token: null });
}

async function request(path, { headers, ...options } = {}) {
  const response = await fetch(path, {
    ...options,
    headers: { ...headers, Authorization: `Bearer ${localStorage.token}` },
  }).catch(() => {
    throw new Error("`pacc ui` does not answer. If it was started again, open the address that it printed.");
  });
  if (response.status >= 400) throw new Error(await response.text());
  return response;
}

async function post(path, body) {
  const wellFormed = (key, value) => (typeof value === "string" ? value.toWellFormed() : value);
  const headers = { "Content-Type": "application/json" };
  return (await request(path, { method: "POST", headers, body: JSON.stringify(body, wellFormed) })).json();
}

// Shows an address's data whenever it changes, and returns a function that looks at once. The pause grows with the
// time that a look takes, so that a large run does not keep the server busy.
function follow(address, show) {
  let timer, tag, looks = 0;
  async function look() {
    clearTimeout(timer);
    const [number, began, path] = [++looks, performance.now(), address()];
    try {
      const response = await request(path, { headers: tag?.path === path ? { "If-None-Match": tag.value } : {} });
      const data = response.status === 304 ? null : await response.json();
      if (number !== looks) return;
      if (data) {
        tag = null;
        await show(data);
        tag = { path, value: response.headers.get("ETag") };
      }
      say(byId("offline"), "");
    } catch (error) {
      if (number === looks) say(byId("offline"), error.message);
    }
    const pause = Math.min(Math.max(1000, 4 * (performance.now() - began)), 30000);
    if (number === looks && !document.hidden) timer = setTimeout(look, pause);
  }
  document.addEventListener("visibilitychange", () => document.hidden || look());
  look();
  return look;
}

// Keeps these controls in the address, so that a reload and the back button keep them too.
function bindFilters(names, changed) {
  for (const name of names) {
    let timer;
    byId(name).value = query.get(name) ?? "";
    byId(name).oninput = ({ target }) => {
      clearTimeout(timer);
      timer = setTimeout(() => {
        setQuery({ [name]: target.value, page: null, from: null });
        changed();
      }, 150);
    };
  }
}

byId("by").value = localStorage.by ?? "";
byId("by").oninput = ({ target }) => {
  localStorage.by = target.value;
  target.setCustomValidity("");
};

// Null if there is none yet, and then the person is asked for it.
function givenName() {
  const input = byId("by");
  input.setCustomValidity(input.value.trim() ? "" : "Give your name first. It is kept with your answer.");
  return input.reportValidity() ? input.value : null;
}

document.querySelector(`#top a[href="${location.pathname}"]`)?.setAttribute("aria-current", "page");
