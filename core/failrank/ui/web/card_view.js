const ACTIONS = [
  ["n", "None of these classes"],
  ["s", "Skip"],
  ["b", "Bad image"],
  ["z", "Undo"],
];

function percent(share) {
  return share < 0.005 ? "<1%" : `${Math.round(100 * share)}%`;
}

// Draws the card. It holds no labeling state: every control presses a key on the Card.
class CardView {
  constructor(card, setup, reaches) {
    this.card = card;
    this.drawn = new Map();
    for (const part of ["counts", "saving", "message", "name", "copies"]) this[part] = box(`fr-${part}`);
    this.choices = new Choices(card, this);
    this.stage = new Stage(card);
    this.notes = new Notes(card, this);
    // By their headings in the list of keys. Each is drawn with the card, and is offered the keys in this order.
    this.parts = {
      "Choose a class": this.choices,
      "See the image": this.stage,
      "Tags and questions": this.notes,
    };
    this.side = new SidePanel(card, this, setup, reaches);
    this.map = this.side.map;
    this.help = new Help(() => card.keys.help());
    this.message.setAttribute("role", "alert");
    this.groupSwitch = this.button("g", "");
    this.duplicates = box("fr-duplicates", this.copies, this.groupSwitch);
    this.hide = this.button("h", "Hide");
    this.hide.title = `Hide the ${card.belief} and the path`;
    this.hide.lastChild.append(element("span", {}, ` ${card.belief}`));
    this.restricted = element("span", { className: "fr-restricted" }, "Restricted");
    this.hide.classList.add("fr-hide");
    const first = card.hasModel ? ["Enter", "The model is right"] : ["/", "Add a class"];
    this.actions = Object.fromEntries([first, ...ACTIONS].map(([key, text]) => [key, this.button(key, text)]));
    this.root = box(
      "fr-card",
      box(
        "fr-work",
        box("fr-status", this.restricted, this.counts, this.saving, this.side.finish?.bar ?? null),
        box("fr-switches", this.hide, this.button("?", "Keys")),
        card.welcomes ? welcomeFor(card.project) : null,
        box("fr-view", this.stage.root, this.message),
        box("fr-caption", this.notes.root, this.name, this.duplicates),
        box("fr-answers", this.choices.root, box("fr-actions", ...Object.values(this.actions))),
      ),
      this.side.root,
      this.help.root,
    );
    this.root.classList.toggle("fr-no-model", !card.hasModel);
    this.root.classList.toggle("fr-finishing", card.finishing);
    this.fillWindow();
  }

  // The stylesheet gives the card the rest of the window's height, and so must know how much stands above it.
  fillWindow() {
    const page = this.card.parent.closest('[data-testid="stMainBlockContainer"]');
    const observer = new ResizeObserver(() => {
      const above = this.root.getBoundingClientRect().top - page.getBoundingClientRect().top;
      // In the next frame, as an observer must not resize what it observes.
      requestAnimationFrame(() => this.root.style.setProperty("--fr-above", `${Math.round(above)}px`));
    });
    for (const node of [page, this.root]) observer.observe(node);
    this.card.listening.signal.addEventListener("abort", () => observer.disconnect());
  }

  button(key, text, ...more) {
    const keycap = element("kbd", {}, key.length === 1 ? key.toUpperCase() : key);
    // The search's list lies over the buttons, and is gone by the second half of a double click.
    const onclick = (event) => (event.detail > 1 && this.choices.search.wasJustClicked()) || this.card.keys.actionFor(key)?.();
    const properties = { className: "fr-button", title: text, onclick };
    return element("button", properties, keycap, line(text), ...more);
  }

  // Replacing a part that has not changed would swallow a click that is under way on it.
  update(part, inputs, build) {
    const signature = JSON.stringify(inputs);
    if (this.drawn.get(part) === signature) return;
    this.drawn.set(part, signature);
    part.replaceChildren(...build());
  }

  draw(state) {
    const { current, undoes, hidden, auditing, wholeGroup, unsaved, message } = state;
    assign(this.restricted, { hidden: !state.reply.restricted });
    assign(this.hide, { ariaPressed: hidden });
    if (this.card.hasModel) assign(this.actions.Enter, { disabled: hidden || auditing });
    assign(this.actions.z, { disabled: !undoes, title: undoes ? `Take back “${undoes.answer}”, and show that image again` : "Undo" });
    assign(this.saving, { textContent: unsaved ? `${unsaved} not saved yet` : "All saved" });
    assign(this.message, { textContent: message });
    // A folder named after the class would give the answer away.
    const name = !current ? "" : auditing ? (this.card.settling || current.checking ? "Drawn at random" : "Audit image") : hidden ? `The path is hidden with the ${this.card.belief}` : current.item;
    assign(this.name, { textContent: name, title: name });
    this.root.classList.toggle("fr-auditing", auditing);
    for (const part of Object.values(this.parts)) part.draw(state);
    this.side.draw(state);
    this.drawDuplicates(auditing ? null : current?.duplicates, wholeGroup);
  }

  drawSurroundings(reply, current, upcoming, recent) {
    this.drawCounts(reply);
    this.side.drawSurroundings(reply, current, upcoming, recent);
  }

  drawCounts({ counts, classesSeen, finish, others: tabs }) {
    const classes = this.choices.classes.entries.length;
    const failures = [counts.failures, counts.failures === 1 ? "failure found" : "failures found"];
    const seen = [classesSeen, `${classesSeen < classes ? `of ${classes.toLocaleString("en")} ` : ""}class${classes === 1 ? "" : "es"}`];
    const others = counts.none_of_these + counts.bad_images;
    const figures = [
      [counts.labeled, "labeled"],
      ...(this.card.settling || finish ? [] : [this.card.hasModel ? failures : seen]),
      finish?.remaining ? [`≈${finish.remaining.toLocaleString("en")}`, "to go"] : [counts.unlabeled, "left"],
      ...(others ? [[others, others === 1 ? "other answer" : "other answers"]] : []),
      ...(tabs ? [[tabs, tabs === 1 ? "other tab" : "other tabs"]] : []),
    ];
    this.update(this.counts, figures, () => {
      const spans = figures.map(([count, text]) => element("span", {}, element("b", {}, count.toLocaleString("en")), ` ${text}`));
      const meaning = figures.includes(failures) ? "\nA failure is an image that the model gets wrong." : "";
      this.counts.title = spans.map((span) => span.textContent).join(", ") + meaning;
      return spans;
    });
  }

  drawDuplicates(duplicates, wholeGroup) {
    assign(this.duplicates, { hidden: !duplicates });
    if (!duplicates) return;
    const them = `${duplicates.count.toLocaleString("en")} near-duplicate${duplicates.count === 1 ? "" : "s"}`;
    const title = wholeGroup ? `On: your answer also goes to its ${them}` : `Give your answer to its ${them} too`;
    assign(this.groupSwitch.lastChild, { textContent: `${wholeGroup ? "With" : "Add"} its ${them}` });
    assign(this.groupSwitch, { title, ariaPressed: wholeGroup });
    this.drawTiles(this.copies, "small", duplicates.shown.map((item) => ({ item })), "");
  }

  drawTiles(part, size, tiles, emptyText) {
    const images = tiles.map(({ item }, position) => {
      const repeats = tiles.slice(0, position).filter((tile) => tile.item === item).length;
      return this.card.pictures.copyFor(`${size}:${item}`, `${part.className}:${repeats}`, item);
    });
    this.update(part, [tiles, images.map(Boolean), emptyText, this.card.hidden], () => {
      if (!tiles.length) return [box("fr-none fr-muted", emptyText)];
      return tiles.map(({ item, audit, answer, outcome, similarity }, position) => {
        const name = audit || this.card.hidden ? null : item;
        if (images[position]) images[position].alt = name ?? "An image whose path is hidden";
        const about = [name, answer, outcome && `The model was ${outcome}`, similarity !== undefined && `Similarity ${similarity.toFixed(2)}`];
        const caption = answer === undefined ? null : outcomeLine(answer, outcome);
        return element("figure", { className: "fr-tile", title: about.filter(Boolean).join("\n") }, images[position] ?? box("fr-blank"), caption);
      });
    });
  }
}
