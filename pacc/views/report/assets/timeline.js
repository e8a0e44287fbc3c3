// The calls, a row for each. Only the rows in view exist, so the list stays quick at any length.
const ROW_HEIGHT = 24;
const MOST_PAUSES = 50;
// In pixels: the room that one label of the axis needs.
const LABEL_WIDTH = 60;
const share = (seconds) => `${(100 * seconds) / (run.seconds || 1)}%`;
const slowestFirst = (rows) => rows.toSorted((a, b) => (b.seconds ?? -1) - (a.seconds ?? -1));
const took = (row) => (Number.isFinite(row.seconds) ? duration(row.seconds) : row.ending);

function placed(element, start, end) {
  element.style.left = share(start);
  if (end !== undefined) element.style.width = share(end - start);
  return element;
}

// Round times in one unit, as many as fit.
function ticks(width) {
  if (!run.seconds) return [];
  const [size, unit] = unitFor(run.seconds);
  const least = run.seconds / size / Math.min(Math.max(width / LABEL_WIDTH, 1), 8);
  const step = [1, 2, 5, 10].map((times) => times * 10 ** Math.floor(Math.log10(least))).find((each) => each >= least);
  const amounts = Array.from({ length: Math.ceil(run.seconds / size / step) }, (_, index) => index * step);
  const label = (amount) => (amount ? `${Number(amount.toPrecision(6))} ${unit}` : "0");
  const fits = (amount) => !amount || width * (1 - (amount * size) / run.seconds) > LABEL_WIDTH / 2;
  return amounts.filter(fits).map((amount) => placed(make("span", {}, label(amount)), amount * size));
}

// Where room is short, the names in a path give way, and its loop indices stay.
const pathPieces = (path) =>
  path.split(/(\[\d+\])/).map((piece, index) => piece && make("span", { class: index % 2 ? "index" : "" }, piece));

class Timeline {
  constructor(onPick) {
    this.onPick = onPick;
    this.all = this.rows = [];
    this.picked = null;
    byId("filter").oninput = byId("critical").onchange = byId("slowest").onchange = () => {
      this.filter();
      byId("calls").scrollTop = 0;
      if (!byId("slowest").checked) this.revealPicked();
    };
    byId("calls").onscroll = () => this.render();
    byId("calls").onkeydown = (event) => this.move(event);
    byId("calls").onclick = ({ target }) => target.closest(".row") && onPick(target.closest(".row").dataset.row);
    new ResizeObserver(() => this.render()).observe(byId("calls"));
  }

  show(rows, picked) {
    this.all = rows;
    this.picked = picked;
    this.filter();
  }

  clearFilter() {
    byId("filter").value = "";
    if (byId("critical").checked) byId("critical").click();
  }

  filter() {
    const sought = byId("filter").value.trim().toLowerCase();
    const texts = (row) => [row.path, row.id, row.name, row.state, row.ending, ...row.sections.map(([, { text }]) => text)];
    const matches = (row) => !sought || texts(row).some((text) => text.toLowerCase().includes(sought));
    const onlyCritical = byId("critical").checked;
    const rows = this.all.filter((row) => (row.critical || !onlyCritical) && matches(row));
    this.rows = byId("slowest").checked ? slowestFirst(rows) : rows;
    const listed = rows.filter((row) => row.kind !== "step").length;
    const all = run.calls.length + run.unlisted;
    const steps = rows.length > listed && `, ${counted(rows.length - listed, "failed step")}`;
    show("shown", listed < all && `${number(listed)} of `, counted(all, "call"), steps);
    byId("rows").style.height = rows.length ? `${rows.length * ROW_HEIGHT}px` : "";
    this.render();
  }

  render() {
    const list = byId("calls");
    const first = Math.max(Math.floor(list.scrollTop / ROW_HEIGHT) - 10, 0);
    const last = Math.min(first + Math.ceil(innerHeight / ROW_HEIGHT) + 20, this.rows.length);
    const positions = Array.from({ length: last - first }, (_, index) => first + index);
    // A screen reader needs the picked row, also when it is out of view.
    const picked = this.rows.indexOf(this.picked);
    if (picked >= 0 && !positions.includes(picked)) positions.push(picked);
    const nothing = make("p", { class: "muted" }, this.all.length ? "No call matches." : "No calls.");
    show("rows", this.rows.length ? positions.map((position) => this.row(position)) : nothing);
    if (picked < 0) list.removeAttribute("aria-activedescendant");
    else list.setAttribute("aria-activedescendant", "picked-row");
    show("ticks", ticks(byId("ticks").clientWidth));
  }

  row(position) {
    const row = this.rows[position];
    const name = row.undo ? `↶ ${row.name}` : row.name;
    const path = row.version && run.versions.length > 1 ? `v${row.version.version} ${row.path}` : row.path;
    const words = new Set([name, path, row.state, took(row), row.critical && "on the critical path"]);
    const element = make(
      "div",
      {
        class: `row columns ${row.kind} ${row.state} ${row.critical ? "critical" : ""}`,
        role: "option",
        title: `${row.name} ${path}`,
        "data-row": row.id,
        "aria-label": [...words].filter(Boolean).join(", "),
        "aria-selected": row === this.picked,
        "aria-posinset": position + 1,
        "aria-setsize": this.rows.length,
      },
      make("div", { class: "who" }, make("b", {}, name), pathPieces(path)),
      make(
        "div",
        { class: "track" },
        run.pauses.slice(0, MOST_PAUSES).map(([at]) => placed(make("i", { class: "pause" }), at)),
        row.span && placed(make("i", { class: "span" }), ...row.span),
      ),
      make("div", { class: "took" }, took(row)),
    );
    if (row === this.picked) element.id = "picked-row";
    element.style.top = `${position * ROW_HEIGHT}px`;
    return element;
  }

  revealPicked() {
    const list = byId("calls");
    const top = this.rows.indexOf(this.picked) * ROW_HEIGHT;
    if (top >= 0) list.scrollTop = Math.min(Math.max(list.scrollTop, top + ROW_HEIGHT - list.clientHeight), top);
    this.render();
  }

  move(event) {
    const page = Math.max(Math.floor(byId("calls").clientHeight / ROW_HEIGHT) - 1, 1);
    const position = moved(event.key, this.rows.indexOf(this.picked), this.rows.length, page);
    if (position === undefined) return;
    event.preventDefault();
    this.onPick(this.rows[position].id);
  }
}
