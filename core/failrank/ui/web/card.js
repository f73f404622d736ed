const RESEND_MS = 1500;
// The longer gap holds while at least so many images are ready to show.
const REQUEST_GAP_MS = 250;
const STOCKED_GAP_MS = 900;
const WELL_STOCKED = 14;
// A tab that nobody has used for this long lets the others have its images.
const IDLE_MS = 180_000;
const PAINT_MS = 25;
// What surrounds the image follows it after this pause in the keys, or in a burst at least this often.
const PAUSE_MS = 130;
const SURROUNDINGS_MS = 600;
const HELD_BY_A_TAB = 50;
const MESSAGE_MS = 6000;
const OTHER_ANSWERS = {
  s: { answer: "skip", title: "Skipped" },
  n: { answer: "none_of_these", title: "None of these classes" },
  b: { answer: "bad_image", title: "Bad image" },
};

// The browser's half of the card. It answers keys at once from the images that it holds, and the
// server's rankings only ever replace the images behind the one on screen.
class Card {
  constructor(parent, project, naming) {
    this.naming = naming;
    this.parent = parent;
    this.project = project;
    this.outbox = new Outbox(project);
    this.pictures = new Pictures(() => this.schedule());
    this.cards = new Map();
    this.mix = new AuditMix(project);
    this.revisiting = []; // Skipped audit images that were asked for again.
    this.auditing = false; // Whether the image on screen is the audit's.
    this.selector = preference(`selector:${project}`) ?? "failrank";
    this.hidden = preference("hidden") === "true";
    this.wholeGroup = false; // Whether an answer also goes to the near-duplicates. It starts off in every tab.
    this.current = null; // The item on screen, while it takes an answer.
    this.returning = null; // An undone item that must be shown next.
    this.requests = 0;
    this.usedAt = Date.now();
    this.sentAt = this.shownAt = this.surroundedAt = -Infinity;
    this.message = "";
    this.listening = new AbortController();
    const options = { capture: true, signal: this.listening.signal };
    window.addEventListener("keydown", (event) => this.onKey(event), options);
    window.addEventListener("pointerdown", () => this.onPointer(), options);
    // Labels may have come from another tab or the command line meanwhile.
    window.addEventListener("focus", () => this.send(), { signal: this.listening.signal });
  }

  // Streamlit may run a component's clean-up while it is still mounted, so the card watches for itself.
  isMounted() {
    if (!this.parent.isConnected) this.listening.abort();
    return !this.listening.signal.aborted;
  }

  receive(reply, setStateValue) {
    this.setStateValue = setStateValue;
    this.outbox.acknowledge(reply.acknowledged);
    if (!this.view && reply.setup) {
      if (reply.setup.selectors[this.selector]?.obstacle !== null) this.selector = "failrank";
      this.view = new CardView(this, reply.setup, reply.audit.reaches);
      this.parent.append(this.view.root);
      const others = new Set(this.outbox.waitingElsewhere().map((event) => event.project));
      if (others.size) this.say(`Answers for ${[...others].join(" and ")} are not saved yet. Open that project to save them.`);
    }
    if (!this.view) return this.send();
    this.reply = reply;
    if (reply.map.pool) this.view.map.setPool(reply.map.key, reply.map.pool);
    if (reply.error) this.say(reply.error);
    if (reply.lost.includes(this.current)) {
      this.say("That image went to another labeler.");
      this.current = null;
    }
    if (this.wantsSkipped && reply.audit.skipped) {
      // A late reply may list an image that has been answered since.
      const answered = this.outbox.answers().map((event) => event.item);
      this.revisiting = reply.audit.skipped.filter((item) => !answered.includes(item));
      this.wantsSkipped = false;
    }
    this.keep(reply);
    this.schedule();
    if (reply.replyTo === this.lastRequest) this.askAgain(Math.min(reply.askAgainMs, this.isWaiting() ? RESEND_MS : Infinity));
    else if (reply.replyTo === null || this.requests === 0) this.send();
  }

  keep(reply) {
    const items = [this.current, this.returning, ...this.revisiting, ...this.outbox.answers().map((event) => event.item)];
    const held = items.map((item) => this.cards.get(item)).filter(Boolean);
    this.cards = new Map([...held, ...reply.cards].map((card) => [card.item, card]));
    for (const [key, uri] of Object.entries(reply.pictures)) this.pictures.add(key, uri);
    const cards = [...this.cards.values()];
    const small = (card) => [...card.near.map(({ item }) => item), ...(card.duplicates?.shown ?? [])];
    const keys = cards.flatMap((card) => [`large:${card.item}`, ...small(card).map((item) => `small:${item}`)]);
    this.pictures.trim(new Set(keys));
  }

  isWaiting() {
    const expected = this.reply.replyTo === null || this.reply.queue.length > 0 || this.isSharedOut();
    return this.outbox.events.length > 0 || (this.current === null && expected);
  }

  isSharedOut() {
    return this.reply.others > 0 && this.reply.counts.unlabeled > 0 && this.reply.queue.length === 0;
  }

  send() {
    if (!this.isMounted()) return;
    clearTimeout(this.due);
    [this.due, this.sentAt] = [null, performance.now()];
    this.lastRequest = `${this.outbox.client}:${++this.requests}`;
    this.setStateValue("request", {
      id: this.lastRequest,
      project: this.project,
      selector: this.selector,
      outbox: this.outbox.events,
      tab: tabName(),
      idle: Date.now() - this.usedAt > IDLE_MS,
      browser: this.outbox.browser,
      holding: [this.current, this.returning, ...this.revisiting, ...(this.reply?.queue ?? []), ...(this.reply?.audit.queue ?? [])],
      wantsSkipped: this.wantsSkipped === true || this.revisiting.length > 0,
      wantsAudit: this.mix.isWanted(),
      showing: this.current ?? this.returning ?? this.upcoming()[0]?.item ?? null,
      have: this.view ? ["setup", this.view.map.key, ...this.pictures.keys()] : [],
    });
    this.askAgain(RESEND_MS);
  }

  // A request makes Streamlit redraw, so it waits for the next image's paint, and a burst of keys shares one.
  sendSoon() {
    const ready = this.upcoming().filter(({ item }) => this.pictures.get(`large:${item}`)).length;
    const now = performance.now();
    const at = Math.max(this.sentAt + (ready < WELL_STOCKED ? REQUEST_GAP_MS : STOCKED_GAP_MS), now + PAINT_MS);
    if (this.due && at >= this.dueAt) return;
    clearTimeout(this.due);
    [this.due, this.dueAt] = [setTimeout(() => this.send(), at - now), at];
  }

  askAgain(delay) {
    clearTimeout(this.timer);
    this.timer = setTimeout(() => this.due || this.send(), delay);
  }

  upcoming() {
    if (this.reply?.selector !== this.selector || this.wantsSkipped) return [];
    const answered = new Set(this.outbox.answers().flatMap((event) => [event.item, ...(event.group ?? [])]));
    const open = (queue) => queue.filter((item) => item !== this.current && !answered.has(item));
    const again = open(this.revisiting).filter((item) => this.cards.has(item));
    if (again.length) return again.map((item) => ({ ...this.cards.get(item), audit: true }));
    const audited = this.reply.restricted ? [] : open(this.reply.audit.queue);
    // With nothing but audit images wanted, a moment's wait is better than an image of the other kind.
    const toDraw = this.reply.counts.unlabeled - this.reply.counts.skipped > HELD_BY_A_TAB * this.reply.others;
    if (this.mix.share === 100 && !this.reply.restricted && !this.reply.indexing && !audited.length && toDraw) return [];
    const merged = this.mix.merge(open(this.reply.queue), audited, this.current === null ? null : this.auditing);
    return merged.map(({ item, audit }) => ({ ...this.cards.get(item), audit }));
  }

  // The answers that Undo would take back, newest first.
  recent() {
    const unsaved = this.outbox.answers().map((event) => ({ token: tokenOf(event), item: event.item, answer: event.title, audit: !event.selector }));
    const saved = this.reply.recent.filter(({ token }) => !this.outbox.undoes(token) && !unsaved.some((a) => a.token === token));
    return [...unsaved.reverse(), ...saved];
  }

  schedule() {
    this.frame ??= requestAnimationFrame(() => {
      this.frame = null;
      if (this.isMounted()) this.paint();
    });
  }

  // An image becomes current only here, in the frame that paints it, so no key can reach one unseen.
  paint() {
    if (this.current === null) {
      // In mid-flow the best image that is ready will do. At a fresh start, wait for the very best.
      const queue = this.upcoming().slice(0, this.flowingFor === this.selector ? undefined : 1);
      // An audit's answers count only in the order drawn.
      const inTurn = queue.filter((card) => !card.audit || card === queue.find(({ audit }) => audit));
      const candidates = this.returning !== null ? [{ item: this.returning, audit: this.auditing }] : inTurn;
      const next = candidates.find(({ item }) => this.cards.has(item) && this.pictures.get(`large:${item}`));
      if (next) {
        [this.current, this.auditing] = [next.item, next.audit];
        [this.repeating, this.returning, this.shownAt] = [this.returning !== null, null, performance.now()];
        [this.flowingFor, this.offeredBy] = [this.selector, this.reply.rankedBy];
      }
    }
    const now = performance.now();
    const wait = Math.min(this.shownAt + PAUSE_MS, this.surroundedAt + SURROUNDINGS_MS) - now;
    clearTimeout(this.surroundingsTimer);
    if (wait > 0 || now - this.shownAt < PAINT_MS) this.surroundingsTimer = setTimeout(() => this.schedule(), Math.max(wait, PAINT_MS));
    else {
      this.surroundedAt = now;
      this.view.drawSurroundings(this.reply, this.cards.get(this.current), this.upcoming(), this.recent());
    }
    this.view.draw({
      reply: this.reply,
      current: this.cards.get(this.current),
      canUndo: this.recent().length > 0,
      hidden: this.hidden,
      auditing: this.auditing && this.current !== null,
      share: this.mix.share,
      wholeGroup: this.wholeGroup,
      selector: this.selector,
      unsaved: this.outbox.events.length,
      message: this.message,
      emptyText: this.emptyText(),
    });
  }

  emptyText() {
    if (this.isSharedOut()) return "The remaining images are open in other tabs. They come here if those close.";
    if (this.isWaiting() || this.returning !== null) return "Waiting for the next image…";
    if (this.reply.restricted) return "Every image in this part of the pool has an answer. Choose “Use the whole pool” to go on.";
    if (this.reply.indexing) return "Every image that is indexed has an answer. More come here as indexing goes on.";
    return "Every image has an answer. Review them under History, or export them on the Project page.";
  }

  onKey(event) {
    if (!this.isMounted() || !this.view) return;
    if (event.key === "Tab") this.tabbing = true;
    const target = event.composedPath()[0];
    if (target.isContentEditable || target.closest?.('input, textarea, [role="menu"], [role="listbox"]')) return;
    // Enter belongs to a control only if the keyboard put the focus there.
    if (event.key === "Enter" && this.tabbing && target.closest?.("button, a, summary, select")) return;
    // On some layouts the number row types other characters unless Shift is held.
    const digit = /^[\d/]$/.test(event.key) ? null : /^Digit(\d)$/.exec(event.code)?.[1];
    const key = digit && !event.shiftKey ? digit : event.key.length === 1 ? event.key.toLowerCase() : event.key;
    if (event.altKey || ((event.ctrlKey || event.metaKey) && (key !== "z" || event.shiftKey))) return;
    const action = this.actionFor(key);
    if (!action && /^\p{L}$/u.test(key)) this.say(`${key.toUpperCase()} is not a key here. Press / to search the classes.`);
    if (!action) return;
    event.preventDefault();
    event.stopPropagation(); // Streamlit has shortcuts of its own.
    if (!event.repeat) action();
  }

  onPointer() {
    this.tabbing = false;
    if (this.due) this.send(); // The click may leave this page.
  }

  actionFor(key) {
    const index = CLASS_KEYS.indexOf(key);
    if (index >= 0 && index < this.view.classes.length) return () => this.answerClass(index);
    if (key === "Enter" || TOP_KEYS.includes(key)) return () => this.answerTop(Math.max(TOP_KEYS.indexOf(key), 0));
    if (Object.hasOwn(OTHER_ANSWERS, key)) return () => this.answer(OTHER_ANSWERS[key]);
    if (["z", "u", "Backspace"].includes(key)) return () => this.undo();
    if (key === "h") return () => this.toggleHidden();
    if (key === "g") return () => this.toggleWholeGroup();
    if (key === "/") return () => this.view.search.input.focus();
    return null;
  }

  answerClass(index) {
    const name = this.view.classes[index];
    return this.answer({ class: name, title: name });
  }

  answerTop(rank) {
    if (this.auditing && this.current !== null) return this.say("This is an audit image, so the prediction is hidden. Choose its class.");
    if (this.hidden) return this.say("The prediction is hidden. Choose a class, or press H to show it.");
    const top = this.cards.get(this.current)?.top;
    if (!top) this.refuseKey();
    else if (top[rank]) this.answerClass(top[rank][0]);
  }

  answer(fields) {
    if (this.current === null) return this.refuseKey();
    const duplicates = this.wholeGroup && !this.auditing && fields.answer !== "skip" ? this.cards.get(this.current).duplicates : null;
    const group = duplicates ? { group: duplicates.queued } : {};
    const selector = this.auditing ? null : this.offeredBy;
    this.outbox.add({ project: this.reply.projectName, labeler: this.reply.labeler, item: this.current, row: this.cards.get(this.current).row, selector, ...group, ...fields });
    this.revisiting = this.revisiting.filter((item) => item !== this.current);
    if (!this.repeating) this.mix.count(this.auditing);
    this.advance();
    return true;
  }

  refuseKey() {
    this.say("No image was on screen yet, so that key was not used.");
    return false;
  }

  undo() {
    const last = this.recent()[0];
    if (!last) return this.say("Nothing more to undo here. Use History for bulk labels, corrections and imports.");
    this.outbox.add({ project: this.reply.projectName, labeler: this.reply.labeler, undo: last.token });
    [this.returning, this.auditing] = [last.item, last.audit];
    this.advance();
  }

  advance() {
    this.usedAt = Date.now();
    // A control that kept the focus would take the next Enter for itself.
    if (this.view.root.contains(document.activeElement)) document.activeElement.blur();
    this.current = null;
    this.schedule();
    this.sendSoon();
  }

  chooseSelector(name) {
    preference(`selector:${this.project}`, (this.selector = name));
    this.advance();
  }

  revisitSkips() {
    this.wantsSkipped = true;
    this.advance();
  }

  chooseShare(share) {
    this.mix.choose(share);
    const stays = share === (this.auditing ? 0 : 100) ? null : this.current;
    this.advance();
    this.current = stays;
  }

  toggleHidden() {
    preference("hidden", (this.hidden = !this.hidden));
    this.schedule();
  }

  toggleWholeGroup() {
    // Switched only where its state shows, so that it is never on unnoticed.
    if (this.auditing) return this.say("An audit image is answered on its own.");
    if (!this.cards.get(this.current)?.duplicates) return this.say("This image has no unlabeled near-duplicates.");
    this.wholeGroup = !this.wholeGroup;
    this.schedule();
  }

  say(message) {
    this.message = message;
    clearTimeout(this.messageTimer);
    if (message) this.messageTimer = setTimeout(() => this.say(""), MESSAGE_MS);
    this.schedule();
  }
}

// Streamlit calls this for every reply.
export default function ({ parentElement, data, setStateValue }) {
  let card = parentElement.failrankCard;
  // After a sync that renamed items, the pictures that the card holds may be of other files.
  if (card?.project !== data.project || card.naming !== data.naming || !card.isMounted()) {
    card?.listening.abort();
    card?.view?.root.remove();
    card = parentElement.failrankCard = new Card(parentElement, data.project, data.naming);
  }
  card.receive(data, setStateValue);
}
