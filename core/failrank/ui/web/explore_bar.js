// explore.css has the same breakpoint. Below it, the filters and the map lie over the grid, one at a time.
const NARROW = matchMedia("(max-width: 899.9px)");
// Each sort's first order, and its reverse.
const PURPOSE = "Filter them, or tick some to label at once.";
const SORT_TITLES = {
  name: ["Name, A to Z", "Name, Z to A"],
  score: ["Highest score", "Lowest score"],
  confidence: ["Lowest confidence", "Highest confidence"],
  like: ["Most alike", "Least alike"],
  text: ["Best match", "Worst match"],
};
const ORDER_KEYS = ["sort", "reverse"];

// For a view that the server could not show, so that its parts can still be removed.
function chipsOfQuery(view) {
  return Object.entries(view).map(([key, values]) => ({ key, text: `${key}: ${values.join(", ")}` }));
}

// Replacing options that have not changed would close the list under the pointer.
function drawOptions(select, options, value) {
  if (select.drawn !== JSON.stringify(options)) select.replaceChildren(...options.map(([value, text]) => element("option", { value }, text)));
  select.drawn = JSON.stringify(options);
  assign(select, { value });
}

// The row above the page, with the sort and the panels' switches; and the `summary` of the view, above the grid.
class ExplorerBar {
  constructor(explorer, search) {
    this.explorer = explorer;
    this.panel = null;
    this.hidesFilters = preference("hide-filters") === "1";
    const button = (text, onclick, more = {}) => element("button", { className: "fr-button", onclick, ...more }, text);
    this.filters = button("Filters", () => this.toggle("filters"));
    this.map = button("Map", () => this.toggle("map"));
    this.large = button("Large map", () => explorer.change({ map: this.mapSize === "large" ? null : "large" }), { className: "fr-button fr-explore-wide" });
    this.sort = element("select", { "aria-label": "Sort by", onchange: () => this.setSort(...this.sort.value.split(" ")) });
    this.selector = element("select", { onchange: () => explorer.change({ selector: this.selector.value }) });
    this.scoring = element("label", { hidden: true }, element("span", {}, "Score from"), this.selector);
    const sorting = element("label", {}, element("span", { className: "fr-explore-wide" }, "Sort by"), this.sort);
    this.root = box("fr-explore-bar", this.filters, box("fr-explore-search", search), this.scoring, sorting, this.map, this.large);
    this.count = element("span", { className: "fr-explore-count", role: "status" });
    this.chips = box("fr-explore-chips");
    this.update = button("Update the grid", () => explorer.grid.refresh(), { hidden: true, title: "The project has changed, so this view now has other images or another order" });
    this.remarks = element("div", { className: "fr-explore-remarks", role: "status" });
    this.summary = box("fr-explore-summary", box("fr-explore-matches", this.count, this.chips, this.update), this.remarks);
    NARROW.addEventListener("change", () => explorer.draw(), { signal: explorer.listening.signal });
  }

  toggle(panel) {
    if (NARROW.matches) this.panel = this.panel === panel ? null : panel;
    else if (panel === "map") this.explorer.change({ map: this.isMapShown ? "hidden" : null });
    else preference("hide-filters", Number((this.hidesFilters = !this.hidesFilters)));
    this.explorer.draw();
  }

  // Likeness and a text have a chip only while they decide the order.
  setSort(sort, reverse) {
    const unused = ["like", "text"].filter((key) => key !== sort).map((key) => [key, null]);
    this.explorer.change({ ...Object.fromEntries(unused), sort: sort === "name" ? null : sort, reverse: reverse ?? null });
  }

  remove(keys) {
    const { query, grid } = this.explorer;
    const order = keys.includes(this.sortName) ? ORDER_KEYS : [];
    this.explorer.change(Object.fromEntries([...keys, ...order].filter((key) => Object.hasOwn(query, key)).map((key) => [key, null])));
    grid.view.root.focus(); // The button goes.
  }

  draw(state) {
    this.drawPanels(state);
    this.drawSort(state);
    this.drawSummary(state);
  }

  drawPanels({ display, page }) {
    const { root } = this.explorer;
    this.mapSize = display.map;
    this.isMapShown = NARROW.matches ? this.panel === "map" : display.map !== "hidden";
    this.areFiltersShown = NARROW.matches ? this.panel === "filters" : !this.hidesFilters;
    const isLarge = !NARROW.matches && display.map === "large";
    root.classList.toggle("fr-with-map", this.isMapShown);
    root.classList.toggle("fr-with-filters", this.areFiltersShown);
    root.classList.toggle("fr-with-large-map", isLarge);
    const count = page?.chips.length;
    assign(this.filters, { ariaPressed: this.areFiltersShown, textContent: count && !this.areFiltersShown ? `Filters (${count})` : "Filters" });
    assign(this.map, { ariaPressed: this.isMapShown });
    assign(this.large, { ariaPressed: isLarge });
  }

  drawSort({ view, display }) {
    const { grid, filters } = this.explorer;
    const sort = (this.sortName = view.sort?.[0] ?? (view.text ? "text" : view.like ? "like" : "name"));
    const offered = { name: true, score: true, confidence: grid.hasModel, like: view.like, text: view.text };
    const sorts = Object.entries(SORT_TITLES).filter(([name]) => offered[name]);
    drawOptions(this.sort, sorts.flatMap(([name, [first, reversed]]) => [[name, first], [`${name} 1`, reversed]]), view.reverse ? `${sort} 1` : sort);
    const { selectors, selector } = filters;
    const chosen = view.selector?.[0] ?? "";
    const names = [...new Set([...selectors, chosen || selector])];
    drawOptions(this.selector, names.map((name) => [name === selector && name !== chosen ? "" : name, name]), chosen);
    assign(this.scoring, { hidden: !(selectors.length && (sort === "score" || view.score || view.selector || display.colour === "score")) });
  }

  drawSummary({ page, dropped }) {
    if (!page) return;
    const { matches, pool, waiting, chips, remarks, isBehind } = page;
    const all = matches === null ? "" : counted(pool, "image") + (waiting ? ` (${waiting.toLocaleString("en")} more wait to be indexed)` : "");
    assign(this.count, { textContent: matches === null || matches === pool ? all : `${matches.toLocaleString("en")} of ${all}` });
    assign(this.update, { hidden: !isBehind });
    const signature = JSON.stringify([chips, remarks, dropped]);
    if (signature === this.drawn) return;
    this.drawn = signature;
    const chip = ({ key, text }) => element("button", { className: "fr-chip", title: text, "aria-label": `Remove ${text}`, onclick: () => this.remove([key]) }, line(text));
    const clear = element("button", { className: "fr-explore-link", onclick: () => this.remove(chips.map(({ key }) => key)) }, "Clear all");
    this.chips.replaceChildren(...chips.map(chip), chips.length ? clear : line(PURPOSE, "fr-muted"));
    const remark = (className) => (text) => element("p", { className }, text);
    this.remarks.replaceChildren(...dropped.map(remark("fr-notice-warning")), ...remarks.map(remark("fr-muted")));
  }
}
