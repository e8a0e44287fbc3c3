// What stands above the panels: the heading, the errors, and each question with what to type.
function showBanners() {
  const title = run.title || `Run ${run.run}`;
  const about = [run.description, run.title && `Run ${run.run}`, run.scope && `scope ${run.scope}`, moment(run.began)];
  const figures = [
    ["Time", duration(run.seconds)],
    ["Tool calls", number(run.usage.tool_calls)],
    ["Model calls", number(run.usage.model_calls)],
    ["Tokens", number(run.usage.tokens)],
  ];
  document.title = `${title} · pacc`;
  show("title", title);
  show("status", pill(run.status, run.status));
  show("about", about.filter(Boolean).join(" · "));
  show("figures", figures.map(([name, value]) => make("div", {}, make("dt", {}, name), make("dd", {}, value))));
  show("notices", run.errors.map(notice));
  // A server has forms for these.
  if (document.body.dataset.kind === "file") showQuestions();
}

function notice({ kind, code, where, message, row }) {
  const place = (where || row) && linkTo(row, where || rowsById.get(row).path);
  return make("li", { class: "notice" }, pill(kind, code ? `${kind}: ${code}` : kind), " ", place, " ", message);
}

const command = (line) => make("code", { class: "command" }, line);

function showQuestions() {
  const [sentence, line] = run.next ?? [];
  const hidden = run.waiting - run.questions.length;
  show(
    "next",
    run.waiting && make("b", {}, `${counted(run.waiting, "call")} ${run.waiting === 1 ? "waits" : "wait"}. `),
    hidden && `The first ${number(run.questions.length)} are here, and \`pacc show --json\` lists them all. `,
    line && [`${sentence} `, command(line)],
  );
  show("questions", run.questions.map(question));
}

function question({ call, reason, tool, message, arguments: given, until, choices }) {
  const place = linkTo(call, rowsById.get(call)?.path ?? call);
  const choice = ([label, line, remark]) => [
    make("dt", {}, label),
    make("dd", {}, command(line), remark && make("span", { class: "muted" }, ` ${remark}`)),
  ];
  return make(
    "li",
    { class: "question" },
    make("p", {}, make("b", {}, tool), " ", place, " ", pill("waiting", reason)),
    make("p", { class: "why" }, message.text, until && ` Its time is up at ${moment(until)}.`),
    cutNote(message),
    given && excerpt(given),
    choices.length && make("dl", {}, choices.map(choice)),
  );
}
