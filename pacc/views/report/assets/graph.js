// The plan's graph. Its boxes and arrows arrive with their places.
// It is one stop for the Tab key, and the arrow keys move among its boxes.

// A step in a loop ends many times, and shows the first of these that it came to.
const MARKS = { failed: "✕", unfinished: "…", abandoned: "⊘", completed: "✓", blocked: "–" };
const SMALLEST_FIT = 0.6;
const MOST_FAINT_ARROWS = 40;
const BOXES_IN_A_PAGE = 20;

class Graph {
  constructor(onPick) {
    this.onPick = onPick;
    this.version = this.svg = this.pickedBox = null;
    this.boxes = new Map();
    this.arrows = [];
    byId("graph").onkeydown = (event) => this.move(event);
    byId("zoom-in").onclick = () => this.zoom(this.scale * 1.25);
    byId("zoom-out").onclick = () => this.zoom(this.scale / 1.25);
  }

  // A later state of the same version keeps the zoom, the scrolling and the focus.
  show(version) {
    if (version === this.version) return;
    const isSame = this.svg && version?.prefix === this.version.prefix;
    const focused = [...this.boxes].find(([, element]) => element === document.activeElement)?.[0];
    const { scrollLeft, scrollTop } = byId("graph");
    this.version = version;
    this.redraw();
    if (!this.svg) return;
    if (isSame) {
      this.zoom(this.scale);
      byId("graph").scrollTo(scrollLeft, scrollTop);
      this.boxes.get(focused)?.focus({ preventScroll: true });
    } else {
      this.fit(version.drawing);
      this.reveal(this.svg.querySelector(".failed:not(.block), .unfinished:not(.block)"));
    }
  }

  redraw() {
    const { version } = this;
    const drawing = version?.drawing;
    this.boxes.clear();
    if (!drawing) {
      const reason = version ? `With ${counted(version.count, "step")}, it is too large to draw.` : "No plan compiled.";
      this.svg = null;
      byId("legend").textContent = "";
      this.arrows = [];
      byId("graph").replaceChildren(make("p", { class: "muted" }, reason));
      return;
    }
    const steps = new Map(version.steps.map((step) => [step.id, step]));
    const critical = new Set(drawing.critical);
    this.arrows = drawing.arrows.map(({ ends, path, clear }) => {
      const look = ends.every((id) => critical.has(id)) ? "critical" : clear ? "" : "faint";
      return { ends, element: draw("path", { d: path, class: `arrow ${look}` }) };
    });
    const head = draw(
      "marker",
      { id: "head", refX: 3.5, markerWidth: 7, markerHeight: 6, markerUnits: "userSpaceOnUse" },
      draw("path", { d: "M0 0H7L3.5 6z" }),
    );
    const boxes = drawing.boxes.map((box) => this.box(box, steps.get(box.id), critical.has(box.id)));
    const isBlock = (box) => box.classList.contains("block");
    const crowded = drawing.arrows.filter((arrow) => !arrow.clear).length > MOST_FAINT_ARROWS;
    const hint = crowded ? " Pick a step to see its arrows." : "";
    byId("legend").textContent = `Stripe: critical path. Heavy: a write. Dashed: not run, or ⊘ abandoned.${hint}`;
    this.svg = draw(
      "svg",
      { viewBox: `0 0 ${drawing.width} ${drawing.height}`, class: crowded ? "crowded" : "" },
      head,
      boxes.filter(isBlock),
      this.arrows.map((arrow) => arrow.element),
      boxes.filter((box) => !isBlock(box)),
    );
    byId("graph").replaceChildren(this.svg);
  }

  box({ id, lines, look, rect: [x, y, width, height] }, step, isCritical) {
    const shown = step ? (Object.keys(MARKS).find((state) => step.endings[state]) ?? "idle") : "";
    const element = draw(
      "g",
      { class: `box ${look} ${shown} ${isCritical ? "critical" : ""}`, transform: `translate(${x} ${y})` },
      draw("rect", { width, height, rx: look === "decision" ? 16 : 7 }),
      isCritical && step && draw("path", { class: "stripe", d: `M6 10V${lines[1] ? 36 : 20}` }),
      draw("text", { class: "name", x: 12, y: 19 }, lines[0]),
      draw("text", { x: 12, y: 35 }, lines[1]),
      draw("text", { class: "mark", x: width - 10, y: 19 }, MARKS[shown]),
    );
    if (step) {
      const label = [step.path, step.does, shown === "idle" ? "not run" : shown, isCritical && "on the critical path"];
      filled(element, { role: "button", tabindex: -1, "aria-label": label.filter(Boolean).join(", ") }, [
        draw("title", {}, `${step.path}: ${step.does}`),
      ]);
      element.onclick = () => this.onPick(this.version.prefix, id);
      this.boxes.set(id, element);
    }
    return element;
  }

  // A graph that is a little too tall is shrunk to fit. One that is far too tall scrolls.
  fit({ width, height }) {
    const frame = byId("graph");
    const across = (frame.clientWidth - 46) / width;
    const down = (frame.clientHeight - 30) / height;
    this.zoom(Math.max(Math.min(1, across, down > 0.75 ? down : 1), SMALLEST_FIT));
    frame.scrollLeft = (frame.scrollWidth - frame.clientWidth) / 2;
  }

  zoom(scale) {
    if (!this.svg) return;
    this.scale = Math.min(Math.max(scale, 0.05), 3);
    const { width, height } = this.version.drawing;
    filled(this.svg, { width: width * this.scale, height: height * this.scale });
  }

  pick(id) {
    this.pickedBox = this.boxes.get(id);
    for (const [other, element] of this.boxes) element.classList.toggle("picked", other === id);
    for (const { ends, element } of this.arrows) element.classList.toggle("picked", ends.includes(id));
    const boxes = [...this.boxes.values()];
    this.makeTabStop(boxes.find((box) => box === document.activeElement) ?? this.pickedBox ?? boxes[0]);
  }

  makeTabStop(element) {
    this.svg?.querySelector('[tabindex="0"]')?.setAttribute("tabindex", -1);
    element?.setAttribute("tabindex", 0);
  }

  move(event) {
    const boxes = [...this.boxes.values()];
    const position = boxes.indexOf(event.target);
    const key = { ArrowRight: "ArrowDown", ArrowLeft: "ArrowUp" }[event.key] ?? event.key;
    const next = boxes[moved(key, position, boxes.length, BOXES_IN_A_PAGE)];
    if (position < 0 || !(next || key === "Enter" || key === " ")) return;
    event.preventDefault();
    if (!next) return event.target.onclick();
    this.makeTabStop(next);
    next.focus({ preventScroll: true });
    this.reveal(next);
  }

  stressCriticalPath(isOn) {
    byId("graph").classList.toggle("only-critical", isOn);
    if (isOn) this.reveal(this.svg?.querySelector(".box.critical"));
  }

  revealPicked() {
    this.reveal(this.pickedBox);
  }

  reveal(element) {
    const box = element?.querySelector(".name").getBoundingClientRect();
    if (!box) return;
    const frame = byId("graph");
    const view = frame.getBoundingClientRect();
    if (box.top < view.top || box.bottom > view.bottom - 30) frame.scrollTop += box.top - view.top - view.height / 3;
    if (box.left < view.left || box.right > view.right) frame.scrollLeft += box.left - view.left - view.width / 3;
  }
}
