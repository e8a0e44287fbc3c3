function openRuns() {
  const page = () => Number(query.get("page")) || 1;

  function row({ run, title, scope, status, ready, began, wakes_at, trouble }) {
    const wakes = wakes_at && `wakes ${moment(wakes_at)}`;
    const detail = trouble ? "held up" : ready && status === "waiting" ? "ready to go on" : wakes;
    return make("tr", {},
      make("td", {}, linkTo(run, title || run), title && make("span", { class: "muted" }, run)),
      make("td", {}, make("span", { class: `pill ${status}` }, status), detail && make("span", { class: "muted" }, detail)),
      make("td", {}, scope),
      make("td", { class: "muted" }, moment(began)));
  }

  function show({ runs, more }) {
    const focused = byId("listed").querySelector(":focus")?.href;
    byId("listed").replaceChildren(...runs.map(row));
    [...byId("listed").querySelectorAll("a")].find(({ href }) => href === focused)?.focus({ preventScroll: true });
    byId("table").hidden = !runs.length;
    say(byId("empty"), runs.length ? "" : query.size ? "No run matches." : "There are no runs yet.");
    byId("page").textContent = `Page ${page()}`;
    byId("page").parentElement.hidden = page() === 1 && !more;
    byId("newer").disabled = page() === 1;
    byId("older").disabled = !more;
  }

  function turn(pages) {
    setQuery({ page: page() + pages > 1 ? page() + pages : null });
    scrollTo(0, 0);
    look();
  }

  const look = follow(() => `/api/runs?${query}`, show);
  bindFilters(["search", "scope", "status"], look);
  byId("newer").onclick = () => turn(-1);
  byId("older").onclick = () => turn(1);
}

if (byId("runs")) openRuns();
