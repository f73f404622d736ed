// With so many images ready to show, the queue is asked for less often.
const WELL_STOCKED = 14;
// A new queue takes the old one's place once so many of its images are ready, or after this long.
const ENOUGH_TO_SWITCH = 4;
const SWITCH_MS = 1000;
// A tab that nobody has used for this long lets the others have its images.
const IDLE_MS = 180_000;
// What surrounds the image follows it after this pause in the keys, or in a burst at least this often.
const PAUSE_MS = 130;
const SURROUNDINGS_MS = 600;
const HELD_BY_A_TAB = 50;
const MESSAGE_MS = 6000;

// The browser's half of the card. It answers keys at once from the images that it holds, and the
// server's rankings only ever replace the images behind the one on screen.
class Card {
  constructor(parent, project, naming, settling, Link) {
    this.settling = settling;
    this.naming = naming;
    this.parent = parent;
    this.project = project;
    this.outbox = new Outbox(project);
    this.pictures = new Pictures(() => this.scheduleLater(), (keys) => this.ask("pictures", { keys }), () => this.stock() < WELL_STOCKED);
    this.link = new Link(this);
    this.cards = new Map();
    this.mix = new (settling ? SampleMix : AuditMix)(project);
    this.revisiting = []; // Skipped audit images that were asked for again.
    this.auditing = false; // Whether the image on screen is the audit's.
    this.selector = preference(`selector:${project}`);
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
    this.keys = this.makeKeys(options);
    window.addEventListener("pointerdown", () => this.due && this.send(), options); // The click may leave this page.
    // Labels may have come from another tab or the command line meanwhile.
    window.addEventListener("focus", () => this.send(), { signal: this.listening.signal });
    if (settling) document.addEventListener("visibilitychange", () => this.send(), { signal: this.listening.signal });
  }

  makeKeys(options) {
    return new Keys(this, options);
  }

  // Streamlit may run a component's clean-up while it is still mounted, so the card watches for itself.
  isMounted() {
    if (!this.parent.isConnected) this.listening.abort();
    return !this.listening.signal.aborted;
  }

  receive(reply) {
    this.outbox.acknowledge(reply.acknowledged);
    if (!this.view && reply.setup) {
      if (reply.setup.selectors[this.selector]?.obstacle !== null) this.selector = reply.setup.defaultSelector;
      this.hasModel = reply.setup.hasModel;
      this.belief = this.hasModel ? "prediction" : "guess"; // The word for what must not sway an answer.
      this.finishing = Boolean(reply.finish);
      this.hasMachineLabels = reply.setup.hasMachineLabels;
      if (this.finishing) this.mix = new NoAuditMix(this.project);
      this.view = new CardView(this, reply.setup, reply.audit.reaches);
      this.view.root.classList.toggle("fr-settling", this.settling);
      this.parent.append(this.view.root);
      const others = new Set(this.outbox.waitingElsewhere().map((event) => event.project));
      if (others.size) this.say(`Answers for ${[...others].join(" and ")} are not saved yet. Open that project to save them.`);
    }
    if (!this.view?.choices.follow(reply)) return this.send();
    this.reply = reply;
    if (reply.map.pool) this.view.map.setPool(reply.map.key, reply.map.pool);
    if (reply.error) this.say(reply.error);
    if (reply.lost.includes(this.current)) {
      this.say("That image went to another labeler.");
      this.current = null;
    }
    if (reply.settling?.stopped && !this.repeating && !this.revisiting.includes(this.current)) this.current = null;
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
    // An image that has come up in the queue keeps its prediction, even if an audit has drawn it since.
    const sent = reply.cards.filter(({ item, withheld }) => !(withheld && items.includes(item) && this.cards.has(item)));
    this.cards = new Map([...held, ...sent.map((card) => this.view.choices.classes.resolved(card))].map((card) => [card.item, card]));
    this.pictures.fetch(reply.pictures);
    const cards = [...this.cards.values()];
    const small = (card) => [...card.near.map(({ item }) => item), ...(card.duplicates?.shown ?? [])];
    const keys = cards.flatMap((card) => [`large:${card.item}`, ...small(card).map((item) => `small:${item}`)]);
    this.pictures.trim(new Set(keys));
  }

  // Whether the image on screen is of Finish's checking sample.
  isCheck() {
    return this.cards.get(this.current)?.checking === true;
  }

  isWaiting() {
    const expected = this.reply.replyTo === null || this.reply.queue.length > 0 || this.isSharedOut() || (!this.settling && this.reply.audit.queue.length > 0);
    return this.outbox.events.length > 0 || (this.current === null && expected);
  }

  isSharedOut() {
    return this.reply.heldElsewhere && this.reply.queue.length === 0;
  }

  send() {
    if (!this.isMounted()) return;
    clearTimeout(this.due);
    [this.due, this.sentAt] = [null, performance.now()];
    this.askAgain(RESEND_MS);
    this.link.send();
  }

  request() {
    this.lastRequest = `${this.outbox.client}:${++this.requests}`;
    const unsent = this.outbox.unsent().flatMap((event) => event.item ?? []);
    return {
      id: this.lastRequest,
      project: this.project,
      selector: this.selector,
      tab: tabName(),
      // A sample's images that wait in a tab behind others would be gaps in it.
      idle: Date.now() - this.usedAt > IDLE_MS || (this.settling && document.hidden),
      browser: this.outbox.browser,
      holding: [this.current, this.returning, ...this.revisiting, ...unsent, ...(this.reply?.queue ?? []), ...(this.reply?.audit.queue ?? [])],
      wantsSkipped: this.wantsSkipped === true || this.revisiting.length > 0,
      wantsAudit: this.mix.isWanted(),
      showing: this.current ?? this.returning ?? this.upcoming()[0]?.item ?? null,
      have: this.view ? ["setup", this.view.choices.classes.mark, this.view.map.key, ...this.pictures.keys()] : [],
    };
  }

  // A new ranking may share no image with the old one, and the keys must not run out of images meanwhile.
  // Returns the reply, with the old queue's ready images behind its own if too few of those came in time.
  async stockUp(reply) {
    this.pictures.fetch(reply.pictures);
    const until = performance.now() + SWITCH_MS;
    const isBehind = () => {
      const answered = new Set([this.current, ...this.outbox.answers().map((event) => event.item)]);
      const ready = reply.queue.filter((item) => !answered.has(item) && this.pictures.get(`large:${item}`)).length;
      return ready < Math.min(ENOUGH_TO_SWITCH, this.stock()) && this.pictures.isFetching();
    };
    while (reply.restricted === this.reply?.restricted && performance.now() < until && isBehind()) {
      await new Promise((resume) => setTimeout(resume, PAINT_MS));
    }
    const old = this.reply;
    if (!isBehind() || reply.restricted || ["restricted", "selector", "rankedBy", "classMark"].some((key) => reply[key] !== old[key])) return reply;
    const taken = new Set([...reply.cards.map(({ item }) => item), ...reply.lost]);
    const ready = this.upcoming().filter(({ item, audit }) => !audit && !taken.has(item) && this.pictures.get(`large:${item}`));
    const items = ready.map(({ item }) => item);
    return { ...reply, queue: [...reply.queue, ...items], cards: [...reply.cards, ...old.cards.filter(({ item }) => items.includes(item))] };
  }

  stock() {
    return this.upcoming().filter(({ item }) => this.pictures.get(`large:${item}`)).length;
  }

  // What ui/label/lookups.py finds. It rejects with an Error whose message can be shown.
  async ask(kind, params = {}) {
    const found = await this.link.ask(kind, params);
    if ("error" in found) throw new Error(found.error);
    return found.value;
  }

  // A request waits for the next image's paint, and a burst of keys shares one.
  sendSoon() {
    const wait = this.link.waitMs(this.stock() >= WELL_STOCKED, performance.now() - this.sentAt);
    clearTimeout(this.due);
    this.due = setTimeout(() => this.send(), Math.max(wait, PAINT_MS));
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
    return merged.map(({ item, audit }) => ({ ...this.cards.get(item), audit: audit || this.cards.get(item)?.blind === true }));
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

  // For what can wait. In a burst of keys it shares the next image's frame.
  scheduleLater() {
    if (this.current === null) this.schedule();
    else this.later ??= setTimeout(() => this.schedule(), PAUSE_MS);
  }

  // An image becomes current only here, in the frame that paints it, so no key can reach one unseen.
  paint() {
    clearTimeout(this.later);
    this.later = null;
    if (this.current === null) {
      // In mid-flow the best image that is ready will do. At a fresh start, wait for the very best.
      const queue = this.upcoming().slice(0, this.flowingFor === this.selector ? undefined : 1);
      // An audit's answers count only in the order drawn.
      const inTurn = queue.filter((card) => !card.audit || card === queue.find(({ audit }) => audit));
      const candidates = this.returning !== null ? [{ item: this.returning, audit: this.auditing }] : inTurn;
      const next = candidates.find(({ item }) => this.cards.has(item) && this.pictures.get(`large:${item}`));
      if (next) {
        [this.current, this.auditing] = [next.item, next.audit || this.cards.get(next.item).blind === true];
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
      undoes: this.recent()[0],
      hidden: this.hidden,
      auditing: this.auditing && this.current !== null,
      share: this.mix.share,
      wholeGroup: this.wholeGroup,
      selector: this.selector,
      unsaved: this.outbox.unsent().length,
      message: this.message,
      emptyText: this.emptyText(),
    });
  }

  emptyText() {
    if (this.settling && this.returning === null) return this.reply.settling.empty;
    if (this.finishing && this.returning === null) return this.reply.finish.empty;
    if (this.isSharedOut()) return "The remaining images are open in other tabs. They come here if those close.";
    if (this.isWaiting() || this.returning !== null) return "Waiting for the next image…";
    if (this.reply.restricted) return "Every image in this part of the pool has an answer. Choose “Use the whole pool” to go on.";
    if (this.reply.indexing) return "Every image that is indexed has an answer. More come here as indexing goes on.";
    return "Every image has an answer. Review them under History, or export them on the Project page.";
  }

  answer(fields) {
    if (this.current === null) return this.refuseKey();
    const duplicates = this.wholeGroup && !this.auditing && fields.answer !== "skip" ? this.cards.get(this.current).duplicates : null;
    const group = duplicates ? { group: duplicates.queued } : {};
    const selector = this.auditing && !this.isCheck() ? null : this.offeredBy;
    this.outbox.add({ project: this.reply.projectName, labeler: this.reply.labeler, item: this.current, row: this.cards.get(this.current).row, selector, ...group, ...fields });
    this.revisiting = this.revisiting.filter((item) => item !== this.current);
    if (this.repeating) this.say(""); // What the undo said was about this image.
    else this.mix.count(this.auditing && !this.cards.get(this.current).blind); // A colleague's audit image is not this tab's share.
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
    this.say(`Took back “${last.answer}” for this image.`);
    this.advance();
  }

  advance() {
    this.usedAt = Date.now();
    // A control that kept the focus would take the next Enter for itself.
    if (this.view.root.contains(document.activeElement)) document.activeElement.blur();
    this.current = null;
    this.schedule();
    this.link.store();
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

// Streamlit calls this whenever it has drawn the card.
export default function ({ parentElement, data, setStateValue }) {
  let card = parentElement.failrankCard;
  // After a sync that renamed items, the pictures that the card holds may be of other files.
  if (card?.project !== data.project || card.naming !== data.naming || !card.isMounted()) {
    card?.listening.abort();
    card?.view?.root.remove();
    card = parentElement.failrankCard = new (data.showsSheets ? SheetCard : Card)(parentElement, data.project, data.naming, Boolean(data.settling), data.route ? RouteLink : SocketLink);
  }
  card.welcomes = data.welcomes;
  card.link.follow(data, setStateValue);
}
