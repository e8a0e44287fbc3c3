// The plan's graph. Its boxes and arrows arrive with their places.

// A step in a loop ends many times, and shows the first of these that it came to.
const MARKS = { failed: "✕", unfinished: "…", completed: "✓", blocked: "–" };
const SMALLEST_FIT = 0.6;
const MOST_FAINT_ARROWS = 40;

class Graph {
  constructor(onPick) {
    this.onPick = onPick;
    this.version = this.svg = null;
    this.boxes = new Map();
    this.arrows = [];
    byId("zoom-in").onclick = () => this.zoom(this.scale * 1.25);
    byId("zoom-out").onclick = () => this.zoom(this.scale / 1.25);
  }

  show(version) {
    if (version === this.version) return;
    this.version = version;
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
    this.arrows = drawing.arrows.map(({ ends, path, clear }) => {
      return { ends, element: draw("path", { d: path, class: clear ? "arrow" : "arrow faint" }) };
    });
    const head = draw(
      "marker",
      { id: "head", refX: 3.5, markerWidth: 7, markerHeight: 6, markerUnits: "userSpaceOnUse" },
      draw("path", { d: "M0 0H7L3.5 6z" }),
    );
    const boxes = drawing.boxes.map((box) => this.box(box, steps.get(box.id)));
    const isBlock = (box) => box.classList.contains("block");
    const crowded = drawing.arrows.filter((arrow) => !arrow.clear).length > MOST_FAINT_ARROWS;
    const hint = crowded ? " Pick a step to see its arrows." : "";
    byId("legend").textContent = `A heavy border marks a write, and a dashed one a step that did not run.${hint}`;
    this.svg = draw(
      "svg",
      { viewBox: `0 0 ${drawing.width} ${drawing.height}`, class: crowded ? "crowded" : "" },
      head,
      boxes.filter(isBlock),
      this.arrows.map((arrow) => arrow.element),
      boxes.filter((box) => !isBlock(box)),
    );
    byId("graph").replaceChildren(this.svg);
    this.fit(drawing);
    this.reveal(this.svg.querySelector(".failed, .unfinished"));
  }

  box({ id, lines, look, rect: [x, y, width, height] }, step) {
    const shown = step ? (Object.keys(MARKS).find((state) => step.endings[state]) ?? "idle") : "";
    const element = draw(
      "g",
      { class: `box ${look} ${shown}`, transform: `translate(${x} ${y})` },
      draw("rect", { width, height, rx: look === "decision" ? 16 : 7 }),
      draw("text", { class: "name", x: 12, y: 19 }, lines[0]),
      draw("text", { x: 12, y: 35 }, lines[1]),
      draw("text", { class: "mark", x: width - 10, y: 19 }, MARKS[shown]),
    );
    if (step) {
      filled(element, { role: "button", tabindex: 0 }, [draw("title", {}, `${step.path}: ${step.does}`)]);
      element.onclick = () => this.onPick(this.version, step);
      element.addEventListener("keydown", (event) => ["Enter", " "].includes(event.key) && element.onclick());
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
    filled(this.svg, { width: width * this.scale, height: height * this.scale }, []);
  }

  pick(id) {
    for (const [other, element] of this.boxes) element.classList.toggle("picked", other === id);
    for (const { ends, element } of this.arrows) element.classList.toggle("picked", ends.includes(id));
    this.reveal(this.boxes.get(id));
  }

  reveal(element) {
    const box = element?.getBoundingClientRect();
    const frame = byId("graph");
    const view = frame.getBoundingClientRect();
    if (box && (box.bottom < view.top + 20 || box.top > view.bottom - 40)) {
      frame.scrollTop += box.top - view.top - view.height / 3;
    }
  }
}
