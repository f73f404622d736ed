const SEARCHED_FROM = 9;
// In a lower window, a second open section would push the others out of sight.
const TWO_SECTIONS_PX = 800;

// `act` is told whether the field has changed the view since it got the focus.
function onTyping(field, act) {
  let hasActed = false;
  field.addEventListener("focus", () => (hasActed = false));
  field.addEventListener("input", () => {
    act(hasActed);
    hasActed = true;
  });
}

// The panel of filters: the name's field, and a section for each facet that the project has.
class Filters {
  constructor(explorer) {
    this.explorer = explorer;
    this.sections = new Map();
    this.selectors = [];
    this.selector = "";
    this.name = element("input", { type: "search", placeholder: "Name or path has…", "aria-label": "Name or path has", maxLength: 200 });
    onTyping(this.name, (replaces) => explorer.change({ name: this.name.value }, { replaces }));
    this.list = box("fr-facets");
    this.status = element("p", { className: "fr-muted", role: "status" }, "Counting…");
    this.done = element("button", { className: "fr-button fr-filters-done", onclick: () => explorer.bar.toggle("filters") });
    this.root = element("section", { className: "fr-filters", "aria-label": "Filters" }, this.name, this.list, this.status, this.done);
  }

  draw({ view, stamp, page, isSettled }) {
    this.view = view;
    assign(this.name, { value: view.name?.[0] ?? "" });
    assign(this.done, { textContent: `Show ${page?.matches == null ? "the grid" : counted(page.matches, "image")}` });
    for (const section of this.sections.values()) section.drawChosen(view);
    const { sort, reverse, like, text, ...filters } = view;
    const wanted = `${stamp} ${searchOf(filters)}`;
    if (wanted === this.asked) return;
    this.asking?.abort();
    this.isCounted = false;
    this.asked = isSettled ? wanted : null;
    if (isSettled) this.load();
  }

  async load() {
    const { signal } = (this.asking = new AbortController());
    try {
      const { facets, selectors, selector } = await this.explorer.ask("view.facets", { query: this.view }, signal);
      Object.assign(this, { selectors, selector, isCounted: true });
      this.take(facets);
      this.status.textContent = "";
      this.explorer.draw();
    } catch (error) {
      if (!signal.aborted) this.status.textContent = error.message;
    }
  }

  // A section that stays keeps its place, its focus and how far it is scrolled.
  take(facets) {
    const names = facets.map(({ name }) => name);
    for (const [name, section] of this.sections) {
      if (names.includes(name)) continue;
      section.root.remove();
      this.sections.delete(name);
    }
    facets.forEach((facet, place) => {
      if (!this.sections.has(facet.name)) {
        const isUsed = facet.choices.some(({ chosen }) => chosen) || facet.spread?.key in this.view;
        const isFirst = place === 0 || (facet.name === "label" && innerHeight >= TWO_SECTIONS_PX);
        const section = new FacetSection(this, facet, isUsed || (facet.ready && isFirst));
        this.sections.set(facet.name, section);
        this.list.insertBefore(section.root, this.list.children[place] ?? null);
      }
      this.sections.get(facet.name).offer(facet);
    });
  }
}

const FACET_MEANINGS = new Map([
  ["suggested", "The likeliest true class, judged by look-alike images and your labels"],
  ["outcome", "Whether the model was right, on images that have a label"],
  ["score", "The selector’s score. The queue offers high scores first."],
  ["confidence", "The probability that the model gives its predicted class"],
]);

// One column's choices with their counts, and its range.
class FacetSection {
  constructor(filters, { name, title }, open) {
    this.filters = filters;
    this.name = name;
    this.rows = new Map();
    this.badge = element("span", { className: "fr-facet-badge" });
    this.search = element("input", { type: "search", placeholder: "Find…", "aria-label": `Find in ${title}`, maxLength: 200, hidden: true });
    onTyping(this.search, () => this.load());
    this.range = new RangeFilter(filters.explorer, title);
    this.list = element("div", { role: "group", "aria-label": title });
    this.note = element("p", { className: "fr-muted" });
    this.room = box("fr-facet-choices", this.list, this.note);
    const summary = element("summary", { title: FACET_MEANINGS.get(name) ?? title }, line(title), this.badge);
    const ontoggle = () => (this.root.open ? this.offer(this.offered) : (this.room.style.minHeight = ""));
    this.root = element("details", { className: "fr-facet", open, ontoggle }, summary, this.range.root, this.search, this.room);
    this.root.dataset.facet = name;
    if (name === "unfamiliar") summary.after((this.measuring = new UnfamiliarOffer(this)).root);
  }

  // What is slow in a large pool, and what a search narrows, is asked for by name once the section is open.
  offer(facet) {
    this.offered = facet;
    this.asking?.abort();
    if (this.root.open) this.measuring?.ask();
    if (facet.ready && !this.search.value) this.take(facet);
    else if (this.measuring) this.range.take(null);
    else if (this.root.open) this.load();
  }

  async load() {
    this.asking?.abort();
    const { signal } = (this.asking = new AbortController());
    if (!this.facet) this.note.textContent = "Counting…";
    try {
      const params = { query: this.filters.view, names: [this.name], search: this.search.value.trim() };
      const { facets } = await this.filters.explorer.ask("view.facets", params, signal);
      if (facets.length) this.take(facets[0]);
    } catch (error) {
      if (!signal.aborted) this.note.textContent = error.message;
    }
  }

  take(facet) {
    this.facet = facet;
    if (this.root.open) this.drawChoices(facet);
    this.drawChosen(this.filters.view);
  }

  drawChoices({ key, choices, more, spread }) {
    this.range.take(spread);
    // A list that shrank would move the sections below it from under the pointer.
    const isFirst = !this.rows.size;
    if (!isFirst) this.room.style.minHeight = `${this.room.offsetHeight}px`;
    const most = Math.max(1, ...choices.map(({ count }) => count));
    const rows = new Map(choices.map(({ value, text }) => [value, (key === this.key && this.rows.get(value)) || this.rowFor(value, text)]));
    for (const row of this.rows.values()) if (rows.get(row.firstChild.value) !== row) row.remove();
    Object.assign(this, { rows, key });
    choices.forEach(({ value, count }, place) => {
      const row = rows.get(value);
      assign(row.lastChild, { textContent: count.toLocaleString("en") });
      row.style.setProperty("--share", `${Math.round((100 * count) / most)}%`);
      if (this.list.children[place] !== row) this.list.insertBefore(row, this.list.children[place] ?? null);
    });
    // What an address has chosen may lie far down the list.
    const chosen = isFirst && rows.get(choices.find((choice) => choice.chosen)?.value);
    if (chosen) this.room.scrollTop += chosen.getBoundingClientRect().top - this.room.getBoundingClientRect().top;
    if (choices.length >= SEARCHED_FROM || more) this.search.hidden = false;
    const none = this.search.value ? "Nothing of that name is in this view." : "No image in this view has one.";
    this.note.textContent = more ? `Type above to find ${more.toLocaleString("en")} more.` : choices.length || spread ? "" : none;
  }

  rowFor(value, text) {
    const onchange = ({ target }) => {
      const others = (this.filters.view[this.key] ?? []).filter((each) => each !== value);
      this.filters.explorer.change({ [this.key]: target.checked ? [...others, value] : others });
    };
    return element("label", { title: text }, element("input", { type: "checkbox", value, onchange }), line(text), element("span", { className: "fr-muted" }));
  }

  // The ticks follow the view at once, and the counts when they come.
  drawChosen(view) {
    const chosen = (this.facet?.key !== this.facet?.spread?.key && view[this.facet.key]) || [];
    for (const [value, row] of this.rows) assign(row.firstChild, { checked: chosen.includes(value) });
    const ranges = view[this.facet?.spread?.key] ?? [];
    this.range.drawChosen(ranges[0] ?? "..");
    assign(this.badge, { textContent: chosen.length + ranges.length || "" });
  }
}
