function openInbox() {
  const cards = new Cards({ changed: showCounts, canSelect: true });
  const selected = (verb) => cards.all.filter(({ box, question }) => box?.checked && (!verb || question.verbs.includes(verb)));
  const selectable = () => cards.all.filter(({ box, isOpen }) => box && isOpen);
  const buttons = Object.entries(VERBS).map(([verb, { style }]) => {
    const button = make("button", { class: `control ${style}` });
    button.onclick = () => cards.answer(selected(verb), verb, byId("why").value);
    return [verb, button];
  });
  let latest = null, isStale = false;

  function showCounts() {
    if (!latest) return;
    const open = cards.all.filter(({ isOpen }) => isOpen).length;
    const count = `${open}${latest.next ? "+" : ""}`;
    const parts = [open && `${count} waiting`, latest.problems.length && "some held up"];
    byId("count").textContent = parts.filter(Boolean).join(", ");
    document.title = `${open ? `(${count}) ` : ""}Inbox · pacc`;
    byId("tidy").disabled = open === cards.all.length;
    byId("many").hidden = !cards.all.length;
    const chosen = selected().length;
    byId("selected").textContent = chosen ? `${chosen} selected` : "Select all";
    byId("all").checked = chosen > 0 && chosen === selectable().length;
    byId("all").indeterminate = chosen > 0 && !byId("all").checked;
    byId("why").hidden = !selected("deny").length;
    for (const [verb, button] of buttons) {
      button.textContent = `${VERBS[verb].many} ${selected(verb).length}`;
      button.hidden = !selected(verb).length;
    }
    const isFiltered = query.has("search") || query.has("scope") || query.has("run") || query.has("from");
    const nothing = isFiltered ? "No question here waits for an answer." : "Nothing waits for an answer.";
    say(byId("empty"), cards.all.length || latest.problems.length ? "" : nothing);
  }

  async function show(inbox) {
    latest = inbox;
    if (isStale) cards.remove(() => true);
    isStale = false;
    byId("problems").replaceChildren(...inbox.problems.map(({ run, message }) =>
      make("li", { class: "alert waiting" }, linkTo(run), " is held up. ", worded(message))));
    Object.assign(byId("next"), { hidden: !inbox.next, href: `/?${withQuery({ from: JSON.stringify(inbox.next) })}` });
    Object.assign(byId("first"), { hidden: !query.has("from"), href: `/?${withQuery({ from: null })}` });
    await cards.show(inbox.questions);
  }

  byId("together").append(...buttons.map(([, button]) => button));
  byId("all").onchange = ({ target: { checked } }) => {
    for (const { box } of selectable()) box.checked = checked;
    showCounts();
  };
  byId("tidy").onclick = () => cards.remove(({ isOpen }) => !isOpen);
  if (query.has("run")) {
    byId("only").append("Only the run ", linkTo(query.get("run")), ". ", make("a", { href: "/" }, "Show all"));
    byId("only").hidden = false;
    byId("search").hidden = byId("scope").hidden = true;
  }
  const look = follow(() => `/api/inbox?${query}`, show);
  bindFilters(["search", "scope"], () => {
    isStale = true;
    look();
  });
}

if (byId("inbox")) openInbox();
