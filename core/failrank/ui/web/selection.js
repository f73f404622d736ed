const NOTICE_MS = 6000;

// What is done with the grid's ticked images: its dialogs, and the notice of what was done with its undo.
class SelectionActions {
  constructor(grid) {
    this.grid = grid;
    this.problem = element("p", { className: "fr-grid-problem", role: "alert" });
    this.dialog = element("dialog", { className: "fr-grid-dialog fr-grid-form", oncancel: (event) => this.isBusy && event.preventDefault() });
    this.dialog.onkeydown = (event) => event.stopPropagation();
    this.notice = element("div", { className: "fr-grid-notice", role: "status" });
    this.root = box("fr-grid-actions", this.notice, this.dialog);
  }

  // While another view is on its way, some ticks may be about to go.
  isPossible() {
    return this.grid.ticks.ranges.length > 0 && !this.grid.isMoving && !this.isBusy && !this.grid.options.onlyTicks;
  }

  say(text, isProblem = false) {
    clearTimeout(this.timer);
    const { undo } = this;
    const button = undo && Object.assign(formButton(undo.title, () => this.takeBack(undo)), { title: undo.text });
    const about = undo && text !== undo.after ? box("fr-muted", `Next undo: ${undo.text}`) : null;
    const close = Object.assign(formButton("×", () => this.hush()), { ariaLabel: "Close this notice" });
    this.notice.classList.toggle("fr-grid-problem", isProblem);
    this.notice.replaceChildren(element("span", {}, text, about), ...(button ? [button] : []), close);
    if (!button && !isProblem) this.timer = setTimeout(() => this.hush(), NOTICE_MS);
  }

  hush() {
    this.notice.replaceChildren();
  }

  // A dialog that is open has counted the ticks as they were.
  onUnticked(text) {
    this.dialog.close();
    this.say(text);
  }

  present(title, ...content) {
    this.problem.textContent = "";
    this.dialog.ariaLabel = title;
    this.dialog.replaceChildren(element("h2", {}, title), this.problem, ...content);
    if (!this.dialog.open) this.dialog.showModal();
    this.dialog.querySelector("[autofocus]").focus();
  }

  cancel() {
    return formButton("Cancel", () => this.isBusy || this.dialog.close());
  }

  // One request at a time, so nothing acts twice. It promises undefined if it failed, and then it has said why.
  async request(kind, params) {
    if (this.isBusy) return undefined;
    const setBusy = (isBusy) => {
      this.isBusy = isBusy;
      this.grid.root.classList.toggle("fr-grid-busy", isBusy);
      this.grid.bar.draw();
    };
    setBusy(true);
    try {
      return await this.grid.asker.ask(`grid.${kind}`, params);
    } catch (error) {
      if (this.dialog.open) this.problem.textContent = error.message;
      else this.say(error.message, true);
      return undefined;
    } finally {
      setBusy(false);
    }
  }

  async label() {
    if (!this.isPossible() || this.grid.readOnly) return;
    const { grid } = this;
    const choices = await this.request("choices", {});
    if (!choices || !this.isPossible()) return;
    const ticks = grid.selection();
    const { version } = grid;
    const picker = new AnswerChoice(choices, async ({ code, name }) => {
      const isRemoval = code === choices.removal;
      const params = { ticks, code, name, mark: choices.mark, version };
      await this.store("label", params, isRemoval ? "Remove the labels" : `Label: ${name}`, isRemoval ? "Remove" : "Label");
    });
    this.present(`Label ${counted(ticks.count, "image")}`, picker.input, picker.list, box("fr-grid-buttons", this.cancel()));
  }

  async annotate() {
    if (!this.isPossible() || this.grid.readOnly) return;
    const ticks = this.grid.selection();
    const found = await this.request("annotations", { ticks });
    if (!found || ticks.count !== this.grid.ticks.count()) return;
    const title = found.note === null ? "Tags" : "Tags and note";
    this.present(title, annotationForm(found, ticks.count, (edit) => this.store("annotate", { ticks, ...edit }, title, "Save for"), this.cancel()));
  }

  // The server puts a question before it replaces a label, or acts on an image that was never on screen.
  async store(kind, params, title, verb) {
    const outcome = await this.request(kind, { ...params, seen: [...this.grid.seen] });
    if (!outcome) return;
    if (outcome.question) {
      const { mark, lines, count, replaced } = outcome.question;
      const choice = (text, keep) => formButton(text, () => this.store(kind, { ...params, agreed: mark, keep }, title, verb), "fr-grid-primary");
      const rest = count - replaced;
      const buttons = [];
      if (replaced && rest) buttons.push(choice(`Keep those, and label the other ${rest.toLocaleString("en")}`, true));
      if (replaced) buttons.push(choice(`${verb === "Remove" ? verb : "Replace"} ${counted(replaced, "label")}${rest ? `, and label all ${count.toLocaleString("en")}` : ""}`, false));
      else buttons.push(choice(`${verb} ${counted(count, "image")}`, params.keep));
      const cancel = Object.assign(this.cancel(), { autofocus: true });
      return this.present(title, ...lines.map((text) => element("p", {}, text)), box("fr-grid-buttons", cancel, ...buttons));
    }
    this.dialog.close();
    this.grid.view.root.focus({ preventScroll: true });
    if (kind === "label") this.grid.untickAll();
    if (outcome.isStored && outcome.undo) outcome.undo.after = outcome.text; // That text says what the undo takes back.
    this.stored(outcome);
  }

  async takeBack({ action }) {
    this.undo = null;
    const outcome = await this.request("undo", { action });
    if (outcome) this.stored(outcome);
  }

  // Tags have no undo, and the button must not seem to be theirs.
  stored({ text, undo }) {
    this.undo = this.grid.options.offersUndo === false ? null : undo;
    this.say(text);
    this.grid.refresh();
    this.grid.options.onChange?.();
  }

  // The page itself shows the form.
  async export() {
    if (await this.handOver("export")) this.grid.asker.rerun();
  }

  // Not by `st.switch_page`, which first adds this page without its view to the history, for Back to land on.
  async makeQueue() {
    if (await this.handOver("queue")) window.failrankGoTo("./");
  }

  async handOver(kind) {
    return this.isPossible() && (await this.request(kind, { ticks: this.grid.selection() })) === null;
  }
}
