const AUDIT_SHARES = [0, 10, 20, 33, 50, 100];
const DEFAULT_SHARE = 20;
const DEFAULT_REACH = 3;
const AUDIT_LATER = "Audit images begin once indexing is complete, as any image may be drawn.";

// Decides which turns go to the audit: each answer earns its share of one.
class AuditMix {
  constructor(project) {
    this.keys = { share: `audit-share:${project}`, credit: `audit-credit:${project}` };
    const share = Number(preference(this.keys.share) ?? DEFAULT_SHARE);
    this.share = AUDIT_SHARES.includes(share) ? share : DEFAULT_SHARE;
    this.credit = Number(preference(this.keys.credit)) || 0;
  }

  choose(share) {
    preference(this.keys.share, (this.share = share));
  }

  // The server draws nothing until this is so, which leaves a project that is only looked at unchanged.
  isWanted() {
    return this.share === 100 || (this.share > 0 && this.answered === true) || this.isDue();
  }

  isDue(credit = this.credit) {
    return this.share === 100 || (this.share > 0 && credit + this.share >= 100);
  }

  after(wasAudit, credit = this.credit) {
    return Math.max(Math.min(credit + this.share - 100 * wasAudit, 100), 0);
  }

  count(wasAudit) {
    this.answered = true;
    preference(this.keys.credit, (this.credit = this.after(wasAudit)));
  }

  // Both queues as one, in the order that they will be shown. Each entry is {item, audit}.
  merge(hunted, audited, onScreen) {
    const [queues, merged, seen] = [[[...hunted], this.share ? [...audited] : []], [], new Set()];
    let credit = onScreen === null ? this.credit : this.after(onScreen);
    while (queues[0].length || queues[1].length) {
      const audit = queues[1].length > 0 && (this.isDue(credit) || queues[0].length === 0);
      if (!audit && this.share === 100 && audited.length > 0) break; // More are on their way.
      const item = queues[Number(audit)].shift();
      if (seen.has(item)) continue;
      seen.add(item);
      merged.push({ item, audit });
      credit = this.after(audit, credit);
    }
    return merged;
  }
}

// While two versions are being settled, every turn is their sample's, and the labeler's own share stays as it is.
class SampleMix extends AuditMix {
  share = 100;

  count() {}
}

// The share, the interval so far, and what a narrower one would take.
class AuditBar {
  constructor(card, reaches) {
    this.card = card;
    const select = (name, values, text, onchange) =>
      element("select", { "aria-label": name, onchange }, ...values.map((value) => element("option", { value }, text(value))));
    this.share = select("Audit share", AUDIT_SHARES, (share) => `${share}%`, () => card.chooseShare(Number(this.share.value)));
    this.reach = select("Width of the interval", reaches, (reach) => `±${reach}`, () => {
      preference("audit-reach", this.reach.value);
      card.schedule();
    });
    this.reach.value = reaches.includes(Number(preference("audit-reach"))) ? preference("audit-reach") : DEFAULT_REACH;
    [this.figure, this.needs, this.gaps] = ["fr-estimate", "fr-needs", "fr-gaps fr-muted"].map((className) => element("span", { className }));
    this.goal = element("span", { className: "fr-reach", title: "How many more audit labels it takes to know the accuracy this precisely" }, "For ", this.reach, " points: ", this.needs);
    this.revisit = element("button", { className: "fr-button", title: "Skipped audit images make the accuracy less precise.", onclick: () => card.revisitSkips() });
    const about = `Random images, with the ${card.belief} hidden. Only they can tell how accurate the ${card.hasModel ? "model is" : "guesses are"}.`;
    const share = element("span", { title: about }, this.share, " of images are drawn at random");
    this.root = box("fr-audit", share, card.hasModel ? this.figure : null, this.goal, this.revisit, this.gaps);
  }

  draw({ figure, skips, toFirstFigure }, share, restricted, indexing) {
    // An audit measures the guesses, and never teaches them.
    const untaught = !this.card.hasModel && !toFirstFigure;
    const signature = JSON.stringify([figure, skips, toFirstFigure, share, restricted, indexing, this.reach.value]);
    if (signature === this.drawn) return;
    this.drawn = signature;
    this.share.value = share;
    const until = untaught ? "It needs both labels from the queue and audit labels." : !share ? "Choose a share above 0% to get one." : `It comes after ${toFirstFigure ? counted(toFirstFigure, "more audit label") : "some audit labels"}.`;
    const known = figure && ["Accuracy ", element("b", {}, figure.accuracy), figure.interval ? ` (${figure.interval})` : ", exactly", figure.leftOut && `, ${figure.leftOut}`];
    this.figure.replaceChildren(...(known ?? [indexing ? AUDIT_LATER : `No accuracy figure yet. ${until}`]));
    this.figure.title = [this.figure.textContent, ...(figure ? [figure.about, ...figure.notes] : [])].join("\n").replace(/`(failrank [^`]+)`/g, "“$1”");
    const more = figure && !figure.interval ? 0 : figure?.needs[this.reach.value];
    const blocked = !figure ? "too early to tell how many labels" : skips ? "not while images are skipped" : "not yet in reach";
    this.needs.textContent = more === 0 ? "reached" : more ? `about ${counted(more, "more audit label")}` : blocked;
    this.revisit.classList.toggle("fr-unused", !skips || restricted);
    this.revisit.textContent = `Answer ${counted(skips, "skipped audit image")}`;
    const waiting = figure?.waiting ? `${counted(figure.waiting, "newer answer")} will count with the next few.` : "";
    this.gaps.textContent = restricted && share && !indexing ? "The audit is paused while the queue is restricted." : waiting;
  }
}
