const NEXT_SHOWN = 6;
const RECENT_SHOWN = 4;

const REASONS = {
  second_opinion: ["A second opinion. ", "Someone has labeled it already. Their answer and the suggestions are hidden."],
  marked: ["Marked on a sheet. ", "You said that it does not have the sheet’s class."],
  probe: ["A spot check. ", "The model seems safe on a group of images like this one, and no label has tested that yet."],
  follow_up: ["A follow-up. ", "The model failed on a similar image that seemed safe. Does it fail here too?"],
  blind_spot: ["A blind spot. ", "The model seemed safe on this group of images, but your labels show that it fails there."],
  typical: ["A typical image. ", "It stands for a group of similar images that no label has reached yet."],
  unsure: ["A close call. ", "Your labels so far do not settle its class, so its answer teaches a lot."],
};

const TEACHES = ["Worth teaching. ", "It stands for similar images whose class is still in some doubt."];

function scoreText(score) {
  return score !== 0 && Math.abs(score) < 0.01 ? score.toPrecision(2) : score.toFixed(3);
}

// What an answer does not need: how the queue is made, and what came before and comes after this image.
class SidePanel {
  constructor(card, view, setup, reaches) {
    this.card = card;
    this.view = view;
    this.selectors = setup.selectors;
    this.selectorList = new SelectorList(card, setup);
    this.audit = new AuditBar(card, reaches);
    this.map = new MiniMap(card.hasModel);
    this.curve = card.hasModel ? null : new AccuracyCurve();
    this.finish = card.finishing ? new FinishPanel(card) : null;
    for (const part of ["why", "near", "next", "recent"]) this[part] = box(`fr-${part}`);
    const section = (kind, title, ...parts) => element("section", { className: `fr-side-${kind}` }, element("h4", {}, ...title), ...parts);
    const legend = card.hasModel ? element("span", {}, "✗ model wrong, ✓ right") : null;
    this.root = box(
      "fr-side",
      this.finish?.root ?? null,
      section("why", ["Why it was queued"], this.why),
      this.curve && section("curve", ["How good the guesses are"], this.curve.root, this.audit.figure),
      section("near", ["Nearest labeled", legend], this.near),
      section("recent", ["Your last answers"], this.recent),
      section("queue", ["Queue"], this.selectorList.root, this.next),
      section("audit", ["Audit", element("span", {}, "measures accuracy")], this.audit.root),
      section("map", ["Map"], this.map.root),
    );
  }

  draw({ reply, current, hidden, auditing, share, selector }) {
    this.finish?.draw(reply);
    this.selectorList.draw(selector);
    this.audit.draw(reply.audit, share, reply.restricted, reply.indexing);
    this.curve?.draw(reply.audit.figure?.curve ?? []);
    this.drawWhy(current, auditing ? null : reply.rankedBy);
    // Neighbours' labels would sway the answer as much as the prediction does.
    if (hidden || auditing) this.view.drawTiles(this.near, "small", [], `Hidden with the ${this.card.belief}.`);
    else this.view.drawTiles(this.near, "small", current?.near ?? [], current ? "Labeled images that look like this one will show here." : "");
  }

  drawSurroundings(reply, current, upcoming, recent) {
    const next = upcoming.slice(0, NEXT_SHOWN).map(({ item, audit }) => ({ item, audit }));
    this.view.drawTiles(this.next, "large", next, "Nothing else is queued.");
    this.view.drawTiles(this.recent, "large", recent.slice(0, RECENT_SHOWN), "None yet. Choose this image’s class.");
    this.map.draw(reply.map, upcoming.map((entry) => entry.position), current?.position);
  }

  drawWhy(current, selector) {
    this.view.update(this.why, [current?.score, current?.reason, current?.annotation?.askedBy, current?.checking, selector], () => {
      const [lead, text] = this.reason(current, selector);
      this.why.title = lead + text;
      return [element("b", {}, lead), text];
    });
  }

  reason(current, selector) {
    if (current?.annotation?.askedBy) return ["A question. ", "Your answer closes it, and a skip leaves it to the others."];
    if (current?.checking) return CHECKING;
    if (current && selector && this.card.finishing) return DOUBTFUL;
    if (!selector && this.card.settling) return ["Drawn at random ", "from the images on which the two versions differ. A skip makes the result less precise."];
    if (!selector) return ["Drawn at random, ", `to measure ${this.card.hasModel ? "the model’s accuracy" : "how good the guesses are"}. A skip makes that figure less precise.`];
    if (!current) return ["", ""];
    return REASONS[current.reason] ?? (selector === "teach" ? TEACHES : null) ?? [`Score ${scoreText(current.score)}. `, `${this.selectors[selector].summary}.`];
  }
}
