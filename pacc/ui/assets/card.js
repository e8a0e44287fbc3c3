// One question, with its form. It shows what its fingerprint stands for, so it is never drawn again.
const REASONS = {
  approval: "Needs approval",
  "untrusted-flow": "Untrusted value",
  repeat: "Would repeat a write",
  "unknown-outcome": "Outcome unknown",
  event: "Needs an answer",
};
const VERBS = {
  approve: { label: "Approve", many: "Approve", done: "Approved", style: "primary" },
  deny: { label: "Deny", many: "Deny", done: "Denied", style: "danger" },
  result: { label: "It happened", many: "Mark as done", done: "Marked as done", style: "" },
  retry: { label: "It did not: call again", many: "Call again", done: "Sent again", style: "" },
  fail: { label: "Fail the step", many: "Fail", done: "Failed", style: "danger" },
  send: { label: "Send answer", many: "Send", done: "Answered", style: "primary" },
};
let controlsMade = 0;

function controlFor(field) {
  const attributes = { class: "control", id: `field-${++controlsMade}`, autocomplete: "off" };
  let control;
  if (field.kind === "choice") {
    const options = [["", field.optional ? "(none)" : "Choose…"], ...field.choices];
    control = make("select", attributes, options.map(([value, label]) => make("option", { value }, label)));
  } else if (field.kind === "number") {
    control = make("input", attributes);
  } else {
    control = make("textarea", { ...attributes, rows: 1, spellcheck: field.kind === "text" });
    control.classList.toggle("json", field.kind === "json");
  }
  control.value = field.text;
  // As the browser has it, which may have changed the line endings.
  control.first = control.value;
  control.key = field.key;
  const type = field.kind === "json" ? `JSON: ${field.type}` : field.kind === "number" && field.type;
  const hint = [type, field.optional && "optional", field.description].filter(Boolean).join(" · ");
  if (hint) control.setAttribute("aria-describedby", `${control.id}-hint`);
  return { control, hint: hint && make("span", { class: "muted", id: `${control.id}-hint` }, hint) };
}

function valueOf({ text, is_text, hidden }) {
  const cut = `${hidden.toLocaleString("en")} more characters are not shown. \`pacc show --json\` has them.`;
  return [make("pre", { class: is_text ? "quoted" : "" }, text), hidden && make("p", { class: "alert waiting" }, worded(cut))];
}

class Card {
  constructor(question, onAnswer, onSelect) {
    this.question = question;
    this.isOpen = true;
    this.edits = [];
    this.fields = [];
    // A write that would be repeated is always decided by itself.
    if (onSelect && question.reason !== "repeat") {
      this.box = make("input", { type: "checkbox", "aria-label": `Select ${question.name} of ${question.run}` });
      this.box.onchange = onSelect;
    }
    this.error = make("p", { class: "alert failed", role: "alert", hidden: "" });
    this.outcome = make("p", { class: "outcome", role: "status", tabindex: -1 });
    this.form = make("fieldset", { class: "stack" }, this.#arguments(), this.#form(), this.error, this.#footer(onAnswer));
    const label = `${question.name} of ${question.run}`;
    this.element = make("article", { class: "card stack", "aria-label": label }, this.#heading(Boolean(onSelect)), this.#why(), this.form);
  }

  answer(verb, reason) {
    const { run, call, fingerprint } = this.question;
    const controls = verb === "approve" ? this.edits.filter(({ value, first }) => value !== first) : this.fields;
    const texts = Object.fromEntries(controls.map(({ key, value }) => [key, value]));
    return { run, call, fingerprint, verb, texts, reason: (verb === "deny" && (this.reason.value || reason)) || "" };
  }

  // It keeps its place and its height, so that a second click cannot land on another question.
  close(text, state) {
    if (!this.isOpen) return;
    this.isOpen = false;
    this.element.style.minHeight = `${this.element.offsetHeight}px`;
    this.element.classList.add("closed");
    const hadFocus = this.element.contains(document.activeElement);
    this.form.disabled = true;
    if (this.box) Object.assign(this.box, { checked: false, disabled: true });
    say(this.error, "");
    this.outcome.classList.add(state);
    this.outcome.textContent = text;
    if (hadFocus) this.outcome.focus({ preventScroll: true });
  }

  #heading(showsRun) {
    const { name, reason, run, title, scope, began, call, is_undo } = this.question;
    const about = [showsRun && title, showsRun && scope && `scope ${scope}`, showsRun && moment(began)];
    return make("div", { class: "card-top" },
      this.box,
      make("h2", {}, name),
      make("span", { class: `pill ${reason === "approval" || reason === "event" ? "waiting" : "failed"}` }, REASONS[reason]),
      is_undo && make("span", { class: "pill" }, "Undoes a step"),
      make("p", { class: "muted", title: call }, showsRun && linkTo(run), about.filter(Boolean).map((part) => ` · ${part}`)));
  }

  #why() {
    const { name, message, description, deadline, reason } = this.question;
    // The heading has said that much.
    const why = reason === "event" ? "" : message.replace(`\`${name}\` needs approval.`, "").replaceAll(" -> ", " → ").trim();
    return [
      description && make("p", { class: "muted" }, description),
      deadline && make("p", { class: "muted" }, `Answer by ${moment(deadline)}.`),
      why && make("p", { class: "alert waiting" }, worded(why)),
    ];
  }

  #arguments() {
    const edits = new Map(this.question.edits.map((field) => [JSON.parse(field.key)[0], field]));
    const values = new Map(this.question.arguments);
    const rows = [...new Set([...values.keys(), ...edits.keys()])].flatMap((name) => {
      const shown = values.has(name) ? valueOf(values.get(name)) : [make("span", { class: "muted unset" }, "not given")];
      return [make("dt", {}, name), make("dd", {}, shown, edits.has(name) && this.#editor(edits.get(name)))];
    });
    return rows.length && make("dl", { class: "values" }, rows);
  }

  // The first value stays in sight, above the field that changes it.
  #editor(field) {
    const { control, hint } = controlFor(field);
    const editor = make("div", { class: "editor", hidden: "" }, control, hint);
    const button = make("button", { class: "edit", "aria-label": `Edit ${field.name}` }, "Edit");
    control.setAttribute("aria-label", `New ${field.name}`);
    button.onclick = () => {
      [button.hidden, editor.hidden] = [true, false];
      control.focus();
    };
    control.oninput = () => {
      editor.parentElement.classList.toggle("changed", control.value !== control.first);
      const isChanged = this.edits.some(({ value, first }) => value !== first);
      this.buttons.approve.textContent = isChanged ? "Approve with changes" : VERBS.approve.label;
    };
    this.edits.push(control);
    return [button, editor];
  }

  #form() {
    const { fields, reason } = this.question;
    // A tool that returns nothing has no result to ask for.
    const rows = fields.filter(({ type, name }) => name || type !== "null").flatMap((field) => {
      const { control, hint } = controlFor(field);
      this.fields.push(control);
      const label = make("label", { for: control.id }, field.name || (reason === "event" ? "Answer" : "Result"));
      return [make("dt", {}, label), make("dd", {}, make("div", { class: "editor" }, control, hint))];
    });
    if (!rows.length) return null;
    const lead = { repeat: "To make no call, give it a result:", "unknown-outcome": "If it happened, what was its result?" }[reason];
    return make("div", { class: "stack" }, lead && make("h3", {}, lead), make("dl", { class: "values" }, rows));
  }

  #footer(onAnswer) {
    const { verbs, reason } = this.question;
    this.buttons = {};
    for (const verb of verbs) {
      const label = verb === "result" && reason === "repeat" ? "Use this result" : VERBS[verb].label;
      this.buttons[verb] = make("button", { class: `control ${VERBS[verb].style}` }, label);
      this.buttons[verb].onclick = () => onAnswer([this], verb);
    }
    if (verbs.includes("deny")) {
      this.reason = make("input", { class: "control reason", placeholder: "Reason, if you deny", "aria-label": "Reason, if you deny" });
    }
    return make("div", { class: "card-end" }, make("div", { class: "buttons" }, Object.values(this.buttons), this.reason), this.outcome);
  }
}
