// The questions on a page. New ones are added at the end, and those that no longer wait stay and say why. So nothing
// moves under a person's hand, and nothing that they have typed is lost.
class Cards {
  #cards = new Map();

  constructor({ changed, canSelect = false }) {
    this.changed = changed;
    this.canSelect = canSelect;
  }

  get all() {
    return [...this.#cards.values()];
  }

  async show(questions) {
    const onAnswer = (cards, verb) => this.answer(cards, verb);
    for (const question of questions) {
      if (this.#cards.has(question.fingerprint)) continue;
      const card = new Card(question, onAnswer, this.canSelect ? this.changed : null);
      this.#cards.set(question.fingerprint, card);
      byId("cards").append(card.element);
    }
    const listed = new Set(questions.map(({ fingerprint }) => fingerprint));
    const missing = this.all.filter((card) => card.isOpen && !card.isSending && !listed.has(card.question.fingerprint));
    for (const run of new Set(missing.map(({ question }) => question.run))) {
      const cards = missing.filter(({ question }) => question.run === run);
      const calls = Object.fromEntries(cards.map(({ question }) => [question.fingerprint, question.call]));
      const fates = await post("/api/fates", { run, calls });
      for (const card of cards) {
        const fate = fates[card.question.fingerprint];
        if (fate && !card.isSending) card.close(fate, "waiting");
      }
    }
    this.changed();
  }

  async answer(chosen, verb, reason) {
    const [by, cards] = [givenName(), chosen.filter((card) => card.isOpen && !card.isSending)];
    if (by === null || !cards.length) return;
    for (const card of cards) this.#setSending(card, true);
    const answers = cards.map((card) => card.answer(verb, reason));
    const outcomes = await post("/api/answers", { by, answers }).catch(({ message }) => cards.map(() => ({ message })));
    for (const [index, card] of cards.entries()) {
      const { status, message } = outcomes[index];
      this.#setSending(card, false);
      if (status === "stored") card.close(`${VERBS[verb].done} by ${by}.`, VERBS[verb].style === "danger" ? "failed" : "completed");
      else if (status === "gone") card.close(`${message} Your answer was not used.`, "waiting");
      else say(card.error, message);
    }
    cards.find((card) => card.isOpen)?.error.scrollIntoView({ block: "nearest" });
    this.changed();
  }

  remove(isUnwanted) {
    for (const card of this.all.filter(isUnwanted)) {
      card.element.remove();
      this.#cards.delete(card.question.fingerprint);
    }
    this.changed();
  }

  #setSending(card, isSending) {
    card.isSending = isSending;
    card.element.setAttribute("aria-busy", isSending);
  }
}
