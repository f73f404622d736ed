const CLASS_KEYS = [..."1234567890"];
const TOP_KEYS = [..."qwert"];
const NEXT_SHOWN = 6;
const RECENT_SHOWN = 6;
const ACTIONS = [
  ["Enter", "The model is right"],
  ["s", "Skip"],
  ["n", "None of these classes"],
  ["b", "Bad image"],
  ["z", "Undo"],
];

const REASONS = {
  probe: ["A spot check. ", "The model seems safe on a group of images like this one, and no label has tested that yet."],
  follow_up: ["A follow-up. ", "The model failed on a similar image that seemed safe. This one tells if that was a blind spot."],
  blind_spot: ["A blind spot. ", "The model seemed safe on this group of images, but your labels there show it wrong."],
};

function percent(share) {
  return share < 0.005 ? "<1%" : `${Math.round(100 * share)}%`;
}

function scoreText(score) {
  return score !== 0 && Math.abs(score) < 0.01 ? score.toPrecision(2) : score.toFixed(3);
}

function selectorGroups(selectors) {
  const groups = new Map();
  for (const [name, { family, summary, obstacle }] of Object.entries(selectors)) {
    if (!groups.has(family)) groups.set(family, element("optgroup", { label: family }));
    const text = obstacle ? `${name} (${obstacle})` : name;
    groups.get(family).append(element("option", { value: name, title: summary, disabled: Boolean(obstacle) }, text));
  }
  return groups.values();
}

// Draws the card. It holds no labeling state: every control presses a key on the Card.
class CardView {
  constructor(card, setup, reaches) {
    this.card = card;
    this.classes = setup.classes;
    this.selectors = setup.selectors;
    this.drawn = new Map();
    this.search = new ClassSearch(this.classes, (index) => card.answerClass(index));
    this.map = new MiniMap();
    this.audit = new AuditBar(card, reaches);
    for (const part of ["counts", "saving", "message", "stage", "name", "prediction", "why", "near", "next", "recent", "copies"]) {
      this[part] = box(`fr-${part}`);
    }
    this.message.setAttribute("role", "alert");
    this.selector = element(
      "select",
      {
        onchange: () => card.chooseSelector(this.selector.value),
      },
      ...selectorGroups(setup.selectors),
    );
    this.goals = Object.entries(setup.goals).map(([goal, name]) =>
      element("button", { className: "fr-button", value: name, title: `Rank by ${name}`, onclick: () => card.chooseSelector(name) }, goal),
    );
    const goals = element("div", { className: "fr-goals", role: "group", "aria-label": "Goal" }, "Goal", ...this.goals);
    this.groupSwitch = this.button("g", "");
    this.duplicates = box("fr-duplicates", this.groupSwitch, this.copies);
    this.hide = this.button("h", "");
    this.actions = Object.fromEntries(ACTIONS.map(([key, text]) => [key, this.button(key, text)]));
    const classButtons = this.classes.slice(0, CLASS_KEYS.length).map((name, i) => this.button(CLASS_KEYS[i], name));
    const misleading = CLASS_KEYS.some((key, index) => /^\d$/.test(this.classes[index]) && this.classes[index] !== key);
    const title = (text, ...more) => element("h4", {}, text, ...more);
    const legend = () => element("span", {}, "✗ model wrong, ✓ model right");
    this.root = box(
      "fr-card",
      box("fr-bar", this.counts, this.saving, goals, element("label", {}, "Selector ", this.selector), this.hide),
      this.audit.root,
      box(
        "fr-columns",
        box("fr-column", this.stage, this.name, this.message, this.duplicates, title("Your last answers", legend()), this.recent),
        box(
          "fr-column",
          title("The model says"),
          this.prediction,
          title("Your answer"),
          this.search.root,
          box("fr-keys", ...classButtons),
          misleading ? box("fr-muted", `Keys go by position, not by name: key 1 is the class “${this.classes[0]}”.`) : null,
          box("fr-keys fr-actions", ...Object.values(this.actions)),
        ),
        box(
          "fr-column",
          title("Why it was queued"),
          this.why,
          title("Nearest labeled", legend()),
          this.near,
          title("Next in the queue"),
          this.next,
          title("Map"),
          this.map.root,
        ),
      ),
    );
  }

  button(key, text, ...more) {
    const keycap = element("kbd", {}, key.length === 1 ? key.toUpperCase() : key);
    const properties = { className: "fr-button", title: text, onclick: () => this.card.actionFor(key)() };
    return element("button", properties, keycap, line(text), ...more);
  }

  // Replacing a part that has not changed would swallow a click that is under way on it.
  update(part, inputs, build) {
    const signature = JSON.stringify(inputs);
    if (this.drawn.get(part) === signature) return;
    this.drawn.set(part, signature);
    part.replaceChildren(...build());
  }

  draw({ reply, current, canUndo, hidden, auditing, share, wholeGroup, selector, unsaved, message, emptyText }) {
    assign(this.selector, { value: selector });
    for (const goal of this.goals) goal.setAttribute("aria-pressed", goal.value === selector);
    this.hide.title = hidden ? "Show the prediction" : "Hide the prediction";
    assign(this.hide.lastChild, { textContent: this.hide.title });
    this.actions.Enter.disabled = hidden || auditing;
    this.actions.z.disabled = !canUndo;
    assign(this.saving, { textContent: unsaved ? `${unsaved} not saved yet` : "All saved" });
    assign(this.message, { textContent: message });
    assign(this.name, { textContent: current?.item ?? "", title: current?.item ?? "" });
    this.drawStage(current, emptyText);
    this.root.classList.toggle("fr-auditing", auditing);
    this.audit.draw(reply.audit, share, reply.restricted, reply.indexing);
    this.drawPrediction(current, hidden, auditing);
    this.drawWhy(current, hidden || auditing, auditing ? null : reply.rankedBy);
    this.drawDuplicates(auditing ? null : current?.duplicates, wholeGroup);
  }

  drawSurroundings(reply, current, upcoming, recent) {
    this.drawCounts(reply.counts, reply.others);
    this.drawTiles(this.next, "large", upcoming.slice(0, NEXT_SHOWN).map(({ item }) => ({ item })), "Nothing else is queued.");
    this.drawTiles(this.recent, "large", recent.slice(0, RECENT_SHOWN), "None yet. Press a key to label this image.");
    this.map.draw(reply.map, upcoming.map((entry) => entry.position), current?.position);
  }

  drawCounts(counts, tabs) {
    const others = counts.none_of_these + counts.bad_images;
    const figures = [
      [counts.labeled, "labeled"],
      ...(others ? [[others, others === 1 ? "other answer" : "other answers"]] : []),
      [counts.failures, counts.failures === 1 ? "failure found" : "failures found"],
      [counts.unlabeled, "left"],
      ...(tabs ? [[tabs, tabs === 1 ? "other tab labeling" : "other tabs labeling"]] : []),
    ];
    this.update(this.counts, figures, () =>
      figures.map(([count, text]) => element("span", {}, element("b", {}, count.toLocaleString("en")), ` ${text}`)),
    );
  }

  drawStage(current, emptyText) {
    this.update(this.stage, current ? [current.item] : emptyText, () => {
      if (!current) return [box("fr-empty", emptyText)];
      const image = this.card.pictures.get(`large:${current.item}`);
      image.dataset.item = current.item;
      image.alt = "The image to label";
      return [image];
    });
  }

  drawPrediction(current, hidden, auditing) {
    this.prediction.style.setProperty("--rows", Math.min(this.classes.length, TOP_KEYS.length));
    this.update(this.prediction, [current?.top, hidden, auditing], () => {
      if (auditing) return [box("fr-empty", "Audit image. The prediction is hidden, so that it cannot sway you. Choose its class.")];
      if (hidden) return [box("fr-empty", "Hidden, so that it cannot sway you. Press H to show it.")];
      if (current?.top.length === 0) return [box("fr-empty", "No prediction: the image was away when the model ran. A sync gives it one.")];
      return (current?.top ?? []).map(([index, share], rank) => {
        const button = this.button(TOP_KEYS[rank], this.classes[index], element("span", {}, percent(share)));
        button.style.setProperty("--share", `${100 * share}%`);
        return button;
      });
    });
  }

  drawWhy(current, hidden, selector) {
    this.update(this.why, [current?.score, current?.reason, selector], () => {
      if (!selector) return [element("b", {}, "Drawn at random, "), "to measure the model’s accuracy. A skip widens the interval."];
      if (current?.reason) return [element("b", {}, REASONS[current.reason][0]), REASONS[current.reason][1]];
      return current ? [element("b", {}, `Score ${scoreText(current.score)}. `), `${this.selectors[selector].summary}.`] : [];
    });
    // Neighbours' labels would sway the answer as much as the prediction does.
    const near = hidden ? [] : (current?.near ?? []);
    const empty = hidden ? "Hidden with the prediction." : "They show here once there are labels.";
    this.drawTiles(this.near, "small", near, empty);
  }

  drawDuplicates(duplicates, wholeGroup) {
    this.duplicates.hidden = !duplicates;
    if (!duplicates) return;
    const them = `${duplicates.count.toLocaleString("en")} near-duplicate${duplicates.count === 1 ? "" : "s"}`;
    const text = wholeGroup ? `On: your answer also goes to its ${them}` : `Give your answer to its ${them} too`;
    this.groupSwitch.lastChild.textContent = this.groupSwitch.title = text;
    this.groupSwitch.setAttribute("aria-pressed", wholeGroup);
    this.drawTiles(this.copies, "small", duplicates.shown.map((item) => ({ item })), "");
  }

  drawTiles(part, size, tiles, emptyText) {
    const images = tiles.map(({ item }, position) => {
      const repeats = tiles.slice(0, position).filter((tile) => tile.item === item).length;
      return this.card.pictures.copyFor(`${size}:${item}`, `${part.className}:${repeats}`, item);
    });
    this.update(part, [tiles, images.map(Boolean), emptyText], () => {
      if (!tiles.length) return [box("fr-none fr-muted", emptyText)];
      return tiles.map(({ item, answer, outcome, similarity }, position) =>
        element(
          "figure",
          { className: "fr-tile", title: [item, answer, outcome && `The model was ${outcome}`].filter(Boolean).join("\n") },
          images[position] ?? box("fr-blank"),
          answer === undefined ? null : outcomeLine(answer, outcome),
          similarity === undefined ? null : line(`similarity ${similarity.toFixed(2)}`, "fr-muted"),
        ),
      );
    });
  }
}
