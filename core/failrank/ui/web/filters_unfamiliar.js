const MEASURING_POLL_MS = 700;

// The head of the "Unfamiliar" section: what the distance means, and the job that measures it.
class UnfamiliarOffer {
  constructor(section) {
    this.section = section;
    this.text = element("p", { className: "fr-muted", role: "status" });
    // A double click's second half would land on the next action.
    this.button = element("button", { className: "fr-button", hidden: true, onclick: ({ detail }) => detail > 1 || this.ask(this.button.textContent) });
    this.root = box("fr-facet-offer", this.text, this.button);
  }

  async ask(action) {
    clearTimeout(this.timer);
    const turn = (this.turn = {});
    const state = await this.section.filters.explorer.ask("view.unfamiliar", { action }).catch(({ message }) => ({ text: message }));
    if (turn !== this.turn) return;
    assign(this.text, { textContent: state.text });
    assign(this.button, { textContent: state.action ?? "", hidden: !state.action });
    if (state.isRunning && this.root.isConnected) this.timer = setTimeout(() => this.ask(), MEASURING_POLL_MS);
    if (state.isMeasured && !this.section.offered.ready) this.section.filters.load();
  }
}
