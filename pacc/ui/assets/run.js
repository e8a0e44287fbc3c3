// Adds a run's questions and controls to its report, and keeps the report up to date.
function openRun() {
  const run = query.get("id");
  const cards = new Cards({ changed: () => (byId("cards").hidden = !cards.all.length) });

  function standingInWords({ status, ready, wakes_at, is_cancelling }, count, actions) {
    if (is_cancelling) return "It is being cancelled.";
    if (status === "running") return "It is running. This page follows it.";
    if (ready && !actions.includes("resume")) return "It is ready, and goes on once a runner takes it up.";
    if (ready) return status === "interrupted" ? "It stopped before its end, and can go on." : "It is ready to go on.";
    if (count) return `It waits for ${count === 1 ? "an answer" : `${count.toLocaleString("en")} answers`}.`;
    if (status === "failed") return "Once the cause is mended, its failed calls can be tried again.";
    return wakes_at ? `It sleeps until ${moment(wakes_at)}.` : "";
  }

  async function show({ report, standing, actions, questions, count }) {
    paccReport.update(report);
    for (const action of ["resume", "retry", "cancel"]) byId(action).hidden = !actions.includes(action);
    byId("controls").hidden = !actions.length && !standing.is_cancelling;
    byId("standing").textContent = standingInWords(standing, count, actions);
    const advice = "It goes on in any runner that has what it needs, or here with `pacc ui --tools`.";
    say(byId("trouble"), standing.trouble && `The run cannot go on in this process. ${standing.trouble}\n${advice}`);
    say(byId("others"), count > questions.length ? `See all ${count.toLocaleString("en")} questions` : "");
    await cards.show(questions);
  }

  async function act(action) {
    say(byId("refusal"), "");
    await post("/api/actions", { run, action }).catch(({ message }) => say(byId("refusal"), message));
    look();
  }

  const look = follow(() => `/api/run?${new URLSearchParams({ id: run })}`, show);
  byId("others").href = `/?${new URLSearchParams({ run })}`;
  byId("resume").onclick = () => act("resume");
  byId("retry").onclick = () => act("retry");
  byId("cancel").onclick = () => byId("confirm").showModal();
  byId("confirm").onsubmit = ({ submitter }) => {
    if (submitter.value !== "keep") act(submitter.value);
  };
}

if (byId("run")) openRun();
