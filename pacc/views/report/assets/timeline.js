// The calls, a row for each. Only the rows in view exist, so the list stays quick at any length.
const ROW_HEIGHT = 24;
const MOST_PAUSES = 50;
const share = (seconds) => `${(100 * seconds) / (run.seconds || 1)}%`;

function placed(element, start, end) {
  element.style.left = share(start);
  if (end !== undefined) element.style.width = share(end - start);
  return element;
}

class Timeline {
  constructor(onPick) {
    this.onPick = onPick;
    this.picked = null;
    this.within = () => true;
    byId("filter").oninput = byId("critical").onchange = () => this.filter();
    byId("calls").onscroll = () => this.render();
    byId("calls").onkeydown = (event) => this.move(event);
    this.filter();
    new ResizeObserver(() => this.render()).observe(byId("calls"));
  }

  ticks() {
    if (!run.seconds) return [];
    const power = 10 ** Math.floor(Math.log10(run.seconds / 5));
    const step = [1, 2, 5, 10].map((size) => size * power).find((size) => run.seconds / size <= 5);
    const times = Array.from({ length: Math.ceil(run.seconds / step) }, (_, index) => index * step);
    return times.map((time) => placed(make("span", {}, time ? duration(time) : "0"), time));
  }

  restrict(within) {
    this.within = within;
    this.filter();
  }

  filter() {
    byId("axis").replaceChildren(make("div"), make("div", { class: "track" }, this.ticks()));
    const sought = byId("filter").value.toLowerCase();
    const onlyCritical = byId("critical").checked;
    const texts = (call) => [call.path, call.name, call.outcome ?? "", ...call.sections.map(([, v]) => v.text)];
    const matches = (call) => !sought || texts(call).some((text) => text.toLowerCase().includes(sought));
    this.calls = run.calls.filter((call) => this.within(call) && (call.critical || !onlyCritical) && matches(call));
    const all = run.calls.length + run.unlisted;
    const some = this.calls.length < all ? `${number(this.calls.length)} of ` : "";
    byId("shown").textContent = some + counted(all, "call");
    byId("rows").style.height = this.calls.length ? `${this.calls.length * ROW_HEIGHT}px` : "";
    byId("calls").scrollTop = 0;
    this.render();
  }

  render() {
    const list = byId("calls");
    const first = Math.max(Math.floor(list.scrollTop / ROW_HEIGHT) - 10, 0);
    const inView = this.calls.slice(first, first + Math.ceil(innerHeight / ROW_HEIGHT) + 20);
    const rows = inView.map((call, index) => this.row(call, first + index));
    byId("rows").replaceChildren(...(rows.length ? rows : [make("p", { class: "muted" }, "No calls.")]));
  }

  row(call, position) {
    const [start, end] = call.span;
    const took = call.waits ? (call.ending ?? "waiting") : call.outcome ? duration(end - start) : "no end";
    const path = call.version && run.versions.length > 1 ? `v${call.version.version} ${call.path}` : call.path;
    const row = make(
      "div",
      {
        class: `row columns ${call.kind} ${stateOfCall(call)} ${call.critical ? "critical" : ""}`,
        role: "option",
        "aria-selected": call === this.picked,
        title: `${call.name} ${path}`,
      },
      make("div", { class: "who" }, make("b", {}, call.undo ? `↶ ${call.name}` : call.name), make("span", {}, path)),
      make(
        "div",
        { class: "track" },
        run.pauses.slice(0, MOST_PAUSES).map(([at]) => placed(make("i", { class: "pause" }), at)),
        placed(make("i", { class: "span" }), start, end),
      ),
      make("div", { class: "took" }, took),
    );
    row.style.top = `${position * ROW_HEIGHT}px`;
    row.onclick = () => this.onPick(call);
    return row;
  }

  pick(call) {
    this.picked = call;
    this.render();
  }

  move(event) {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    const position = this.calls.indexOf(this.picked) + step;
    if (!this.calls[position]) return;
    event.preventDefault();
    const list = byId("calls");
    const top = position * ROW_HEIGHT;
    list.scrollTop = Math.min(Math.max(list.scrollTop, top + ROW_HEIGHT - list.clientHeight), top);
    this.onPick(this.calls[position]);
  }
}
