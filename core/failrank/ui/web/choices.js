const TOP_KEYS = [..."qwert"];
// For this long after the classes change, a key that has come to mean another class is refused.
const UNSEEN_MS = 1200;
// An image that comes back by undo has the offers that it had.
const OFFERS_KEPT = 20;
const alphabet = new Intl.Collator("en", { numeric: true, sensitivity: "base" });

// The ways to choose a class on the card: the search, the classes offered for this image, the model's likeliest, and
// the classes with a key. The offers are the ranker's suggestions or, where those would be a hint, unranked candidates.
class Choices {
  constructor(card, view) {
    this.card = card;
    this.view = view;
    this.classes = new ClassList("", []);
    this.offers = new Map(); // By item, as they stood when it came on screen.
    this.shown = { item: null, entries: [] };
    this.examples = new ClassExamples(card);
    this.search = new ClassSearch((entry) => this.answerClass(entry), () => card.outbox.newClasses(), this.examples, !card.hasModel);
    this.title = element("h4", { id: "fr-offered-title" });
    this.offered = element("div", { className: "fr-offered", role: "group", "aria-labelledby": this.title.id });
    this.prediction = element("div", { className: "fr-prediction", role: "group", "aria-label": "The model says" });
    this.classKeys = element("div", { className: "fr-keys fr-class-keys", role: "group", "aria-label": "Classes with a key" });
    const says = element("h4", {}, "The model says");
    const model = card.hasModel ? [says, this.prediction] : [];
    this.root = box("fr-choices", this.search.root, this.title, this.offered, ...model, this.classKeys, this.examples.root);
  }

  // Returns whether the classes that the reply speaks of are known here.
  follow(reply) {
    if (reply.classMark === this.classes.mark) return true;
    if (!reply.classes) return false;
    const { card, classes: old, shown } = this;
    this.seen = { classes: old, shown, top: card.cards.get(shown.item)?.top, until: performance.now() + UNSEEN_MS };
    const classes = (this.classes = new ClassList(reply.classMark, reply.classes));
    this.keepOffer(old.isMany === classes.isMany ? this.offers.get(shown.item) : null);
    this.search.setClasses(classes);
    this.root.classList.toggle("fr-many", classes.isMany);
    this.root.style.setProperty("--model-rows", Math.min(classes.entries.length, TOP_KEYS.length));
    this.root.style.setProperty("--key-columns", Math.max(Math.ceil(classes.entries.length / 3), 2));
    this.classKeys.replaceChildren(...classes.keyed.map((entry) => this.classButton(entry.keys, entry)));
    this.classKeys.hidden = !classes.keyed.length;
    // Or the first letters of the first class's name would be taken for keys.
    if (!classes.entries.length && matchMedia("(pointer: fine)").matches) requestAnimationFrame(() => this.search.input.focus({ preventScroll: true }));
    if (old.mark) this.tellOfChange(old, reply.counts.none_of_these);
    return true;
  }

  // The image on screen keeps its offers through a change of classes, if they are all still there.
  keepOffer(offer) {
    const lists = offer && Object.entries(offer).map(([kind, entries]) => [kind, entries.map((entry) => this.classes.same(entry))]);
    this.offers = new Map(lists?.every(([, entries]) => entries.every(Boolean)) ? [[this.shown.item, Object.fromEntries(lists)]] : []);
  }

  tellOfChange(old, waiting) {
    const known = new Set(old.entries.flatMap(({ ids }) => ids));
    const notes = [];
    if (waiting && this.classes.entries.some(({ id }) => !known.has(id))) {
      const answers = `${waiting.toLocaleString("en")} “None of these” answer${waiting === 1 ? " counts as a failure" : "s count as failures"}`;
      if (this.card.hasModel) notes.push(`A class was added. ${answers}: sort any that belong to it on the Project page.`);
      else notes.push("A class was added. Sort any “None of these” answers that belong to it on the Project page.");
    }
    if (this.card.hasMachineLabels && this.classes.entries.some(({ id }) => !known.has(id))) notes.push("A new class ends the promise for the machine’s labels. Finish again to restore it.");
    if (this.classes.isMany && !old.isMany) notes.push("With over ten classes, the digits change with each image. To fix one, make it a class’s key on the Project page.");
    if (old.isMany && !this.classes.isMany) notes.push("With ten classes or fewer, each digit now stays with one class.");
    if (notes.length) this.card.say(notes.join(" "));
  }

  // The class that a key stands for, given what was on the card.
  meaning(key, { classes, shown, top }) {
    if (shown.item !== this.card.current) return classes.forKey(key);
    const offered = key === " " ? shown.isRanked && shown.entries[0] : shown.entries[classes.offerKeys.indexOf(key)];
    return classes.forKey(key) || offered || top?.[TOP_KEYS.indexOf(key)]?.[0];
  }

  hasJustChanged(key, entry) {
    const before = performance.now() < this.seen.until && this.meaning(key, this.seen);
    return Boolean(before) && String(before.ids) !== String(entry.ids);
  }

  actionFor(key) {
    const keyed = this.classes.forKey(key);
    const place = this.classes.offerKeys.indexOf(key);
    if (keyed) return () => this.answerClass(keyed, key);
    if (key === " " || (key === "Enter" && !this.card.hasModel)) return () => this.answerFirst();
    if (place >= 0 && (/\d/.test(key) || place < this.shown.entries.length)) return () => this.answerOffer(place, key);
    if (this.card.hasModel && (key === "Enter" || TOP_KEYS.includes(key))) return () => this.answerTop(Math.max(TOP_KEYS.indexOf(key), 0));
    if (key === "/") return () => this.search.input.focus();
    return null;
  }

  help() {
    const { isMany, keyed, offerKeys } = this.classes;
    const caps = (keys) => keys.join(" ").toUpperCase();
    const { hasModel } = this.card;
    return [
      hasModel ? ["Space", "The first suggestion"] : ["Space Enter", "The first guess"],
      ...(offerKeys.length ? [[caps(offerKeys.slice(0, 8)), hasModel ? "This image’s suggestions or candidates" : "This image’s guesses"]] : []),
      ...(isMany ? keyed.filter(({ keys, name }) => keys.join() !== name).map(({ keys, name }) => [caps(keys), name]) : [["0 to 9", "The class that shows this digit"]]),
      ...(hasModel ? [["Enter", "The model is right"], [caps(TOP_KEYS), "The model’s first to fifth choice"]] : []),
      ["/", "Search the classes, or add one"],
      ["Tab", "Go to a class, to see its examples. So does pointing at it, or holding a finger on it."],
    ];
  }

  answerClass(entry, key, more = {}) {
    if (this.hasJustChanged(key, entry)) return this.card.say("The classes have just changed, so that key was not used.");
    return this.card.answer({ ...classFields(entry), ...more });
  }

  answerFirst() {
    if (this.shown.isRanked || this.card.current === null) this.answerOffer(0, " ");
    else if (!this.card.hasModel) this.card.say(this.withoutGuess());
    else this.card.say(this.shown.isBlind ? "Suggestions are hidden with the prediction. Choose a class." : "This image has no suggestion. Choose a class.");
  }

  // Only what is drawn can be taken.
  answerOffer(place, key) {
    const { item, entries, isRanked, mark } = this.shown;
    if (item === null || item !== this.card.current || mark !== this.classes.mark) this.card.refuseKey();
    else if (entries[place]) this.answerClass(entries[place], key, isRanked ? { suggestion: place + 1 } : {});
    else this.card.say(`No class is on ${key} for this image. Press / to search the classes.`);
  }

  answerTop(rank) {
    const { card } = this;
    if (card.auditing && card.current !== null) return card.say(`This is ${card.isCheck() ? "a check" : "an audit image"}, so the prediction is hidden. Choose its class.`);
    if (card.hidden) return card.say("The prediction is hidden. Choose a class, or press H to show it.");
    const top = card.cards.get(card.current)?.top;
    if (!top) card.refuseKey();
    else if (top[rank]) this.answerClass(top[rank][0], TOP_KEYS[rank]);
  }

  classButton(keys, entry, act = () => this.actionFor(keys[0])(), ...more) {
    const caps = keys.map((key) => element("kbd", {}, key === " " ? "Space" : key.toUpperCase()));
    // The search's list lies over the buttons, and is gone by the second half of a double click.
    const onclick = (event) => (event.detail > 1 && this.search.wasJustClicked()) || act();
    const button = element("button", { className: "fr-button", onclick }, ...caps, this.classes.names.label(entry.name), ...more);
    this.examples.attach(button, entry);
    return button;
  }

  // Replies keep bringing fresher suggestions, which must not change under the finger. A first guess may come late.
  offerFor({ item, suggested, candidates }) {
    if (!this.offers.has(item) || (!this.card.hasModel && !this.offers.get(item).suggested.length)) {
      const present = (entries) => entries.map((entry) => this.classes.same(entry)).filter(Boolean);
      this.offers.set(item, { suggested: present(suggested), candidates: present(candidates).sort((a, b) => alphabet.compare(a.name, b.name)) });
      if (this.offers.size > OFFERS_KEPT) this.offers.delete(this.offers.keys().next().value);
    }
    return this.offers.get(item);
  }

  draw({ current, hidden, auditing }) {
    const { suggested, candidates } = current ? this.offerFor(current) : { suggested: [], candidates: [] };
    const isBlind = hidden || auditing || this.card.settling;
    const isRanked = !isBlind && suggested.length > 0;
    this.shown = { item: current?.item ?? null, entries: isRanked ? suggested : candidates, isRanked, isBlind, mark: this.classes.mark };
    this.examples.follow(this.shown.item);
    this.drawOffered(this.shown);
    if (this.card.hasModel) this.drawPrediction(current?.top, hidden, auditing);
  }

  // Why a project without a model offers no class for this image.
  withoutGuess() {
    const { card } = this;
    if (!this.classes.entries.length) return "No classes yet. Type this image’s class in the search box, and press Enter.";
    const step = this.classes.isMany ? "Press / and type its class." : "Choose its class.";
    if (card.auditing || card.settling) return `No guess on ${card.isCheck() ? "a check" : "an audit image"}, so that none can sway you. ${step}`;
    if (card.hidden) return "Hidden, so that it cannot sway you. Press H to show it.";
    return card.reply.classesSeen < 2 ? `Guesses begin once two classes have a label. ${step}` : `No guess for this image. ${step}`;
  }

  drawOffered({ item, entries, isRanked, isBlind, mark }) {
    const isUnranked = this.classes.isMany && !isRanked && (isBlind || item !== null);
    const withModel = isUnranked ? ["Candidates", "A to Z. Search if none fits."] : ["Suggested", "by look-alikes and your labels"];
    const guesses = this.classes.entries.length ? [this.classes.isMany ? "Guesses" : "A guess", "from your labels so far"] : ["The first class", ""];
    const [title, about] = this.card.hasModel ? withModel : guesses;
    const lacking = this.card.hasModel ? null : this.withoutGuess();
    this.view.update(this.title, [title], () => [title, element("span", {}, about)]);
    this.view.update(this.offered, [item, entries.map(({ id }) => id), isRanked, isBlind, mark, !entries.length && lacking], () => {
      this.examples.hide();
      this.offered.classList.toggle("fr-ranked", isRanked);
      if (item === null || entries.length) return entries.map((entry, place) => this.offerButton(entry, place, isRanked));
      if (lacking) return [box("fr-empty", lacking)];
      if (this.classes.isMany) return [box("fr-empty", "Search for its class. Suggestions need embeddings, and this project has none.")];
      return [box("fr-empty", isBlind ? "Hidden with the prediction" : "None for this image")];
    });
  }

  offerButton(entry, place, isRanked) {
    const keys = [isRanked && place === 0 && " ", this.classes.offerKeys[place]].filter(Boolean);
    const example = box("fr-examples");
    // A class without an example leaves the room to its name.
    const fill = () => example.isConnected && this.examples.fill(example, entry, 1).then((count) => count || example.remove());
    if (!isRanked) setTimeout(fill, BURST_MS); // A burst of keys passes over the image before they could show.
    return this.classButton(keys, entry, () => this.answerOffer(place, keys[0]), isRanked ? null : example);
  }

  drawPrediction(top, hidden, auditing) {
    const note = (short, rest) => [box("fr-empty", element("div", {}, short, element("span", {}, rest)))];
    this.view.update(this.prediction, [top, hidden, auditing, this.card.isCheck()], () => {
      if (auditing) return note(this.card.isCheck() ? "A check" : "Audit image", ". The prediction is hidden, so that it cannot sway you. Choose its class.");
      if (hidden) return note("Hidden", ", so that it cannot sway you. Press H to show it.");
      if (top?.length === 0) return note("No prediction", ": the image was missing when the model ran. A sync gives it one.");
      return (top ?? []).map(([entry, share], rank) => {
        const button = this.classButton([TOP_KEYS[rank]], entry, undefined, element("span", { className: "fr-share" }, percent(share)));
        button.style.setProperty("--share", `${100 * share}%`);
        return button;
      });
    });
  }
}
