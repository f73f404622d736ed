const TILES_KEPT = 2000;
// While the scrollbar is dragged, nothing is fetched for the places that only flash by.
const JUMP_REST_MS = 70;
const SUGGEST_AFTER_MS = 250;
const TILES_AGAIN_MS = 2000;
const SMALL_PICTURES_UP_TO = 200;

// Images to look through and tick, of any number. It fills the room that `root` is given. Its server half is ui/shell/grid/.
//
// `asker` is the component's Asker. All options may be left out:
//   onOpen(total, opened)  a view has come, in this reply
//   onTicks(selection)     the ticks have changed; the server's `ticked(selection)` gives their rows
//   onChange()             labels, tags or notes were stored, and the grid is loading its view again
//   onLike(tile)           offers "More like this"; a tile has `row` and `item`
//   showsSuggestions()     whether they show beside a model's predictions; without a model they always do
//   offersQueue            offers "Make the queue"
//   onlyTicks              nothing can be done with the ticked images here
//   offersUndo             false, if the page has an undo button of its own
//   size, hasRemarks       the tiles' first width, and a caption line for tags, notes and second opinions
//   empty                  what to say of a view without images
class Grid {
  constructor(asker, options = {}) {
    this.asker = asker;
    this.options = options;
    this.listing = null;
    this.total = 0;
    this.tiles = new Map(); // by place
    this.ticks = new Ticks();
    this.anchor = null;
    this.seen = new Map(); // The rows that have been in sight, each with the action behind the answer that it showed.
    this.sizeName = options.size ? "list-tile-size" : "tile-size";
    this.view = new GridView(this, { ...options, size: Number(preference(this.sizeName)) || options.size });
    this.large = new LargeView(this);
    this.actions = new SelectionActions(this);
    this.bar = new GridBar(this);
    this.empty = element("p", { className: "fr-grid-empty", hidden: true });
    this.root = box("fr-grid", this.bar.root, this.view.root, this.empty, this.bar.foot, this.actions.root, this.large.root);
  }

  // Show a view from its top. It is any JSON value, which the server's `rows_of` is given. What is not in it is unticked.
  // `opened` saves the first request: it is what the lookup "grid.open" gave for the view.
  show(view, opened = null) {
    this.shown = view;
    this.isMoving = true;
    return this.open(opened);
  }

  // Load the same view again, and stay at the same place. `asked` stands for the view in this one request.
  refresh(asked = this.shown) {
    return this.open(null, asked);
  }

  get showsSuggestions() {
    return Boolean(this.options.showsSuggestions?.());
  }

  selection() {
    return { listing: this.listing, ranges: this.ticks.ranges, count: this.ticks.count() };
  }

  // Scroll to a row's tile, and tick it or open it if told to. It promises whether the row is in the view.
  async reveal(row, { tick = false, enlarge = false } = {}) {
    const { listing } = this;
    const place = await this.asker.ask("grid.place", { listing, row });
    if (place === null || listing !== this.listing) return false;
    this.view.goTo(place);
    if (tick) this.tick(place, place, true);
    if (enlarge) this.large.open(place);
    return true;
  }

  async open(given, asked = this.shown) {
    this.opening?.abort();
    const opening = (this.opening = new AbortController());
    const { ticks, view } = this;
    view.layOut();
    this.bar.draw();
    const [first, end] = view.span(1);
    const from = this.isMoving ? 0 : first;
    const params = { view: asked ?? null, ticks: this.selection(), from, to: from + Math.max(end - first, FITTED_TILES), size: this.pictureSize() };
    if (this.isMoving) params.pictures = Math.max(view.span()[1] - view.span()[0], FITTED_TILES);
    let opened;
    try {
      opened = given ?? (await this.asker.ask("grid.open", params, opening.signal));
    } catch (error) {
      if (opening.signal.aborted) return;
      if (!this.isMoving) return this.actions.say(error.message, true);
      opened = { listing: null, total: 0, ranges: [], from: 0, tiles: [], failure: error.message };
    }
    if (opened.listing !== this.listing && ticks !== this.ticks) return this.open(null, asked);
    this.take(opened);
  }

  take(opened) {
    const { listing, total, ranges, version, hasModel, readOnly, failure } = opened;
    const isOther = listing !== this.listing;
    const before = this.ticks.count();
    const { isMoving } = this;
    Object.assign(this, { listing, total, version, hasModel, readOnly, isMoving: false, tiles: new Map() });
    this.fetching?.abort();
    this.fetching = null;
    this.keep(opened);
    if (isOther) {
      this.view.clear();
      this.ticks = new Ticks(ranges ?? []);
      this.anchor = null;
      this.large.close();
    }
    this.empty.hidden = total > 0;
    this.empty.textContent = failure ?? this.options.empty ?? "No image matches.";
    this.view.active = isMoving ? 0 : clamp(this.view.active, 0, Math.max(total - 1, 0));
    this.view.layOut();
    if (isMoving) this.view.scroll.moveTo(0);
    const lost = before - this.ticks.count();
    if (lost) this.actions.onUnticked(ranges ? `Unticked ${counted(lost, "image")} that left the view.` : "All were unticked, as the new order scatters so many ticks.");
    this.draw();
    if (isOther && before) this.options.onTicks?.(this.selection());
    this.options.onOpen?.(total, opened);
  }

  keep({ from, tiles }) {
    if (this.tiles.size > TILES_KEPT) for (const place of this.tiles.keys()) if (Math.abs(place - from) > TILES_KEPT / 2) this.tiles.delete(place);
    tiles.forEach((tile, index) => this.tiles.set(from + index, tile));
  }

  pictureSize() {
    return this.view.width * devicePixelRatio > SMALL_PICTURES_UP_TO ? "tile" : "small";
  }

  setSize(size) {
    const was = this.pictureSize();
    preference(this.sizeName, (this.view.size = size));
    this.view.layOut();
    this.draw();
    if (was === "small" && this.pictureSize() !== was) this.refresh();
  }

  draw() {
    this.view.draw();
    this.bar.draw();
    this.large.draw();
    const [from, to] = this.large.root.open ? [this.view.active, this.view.active + 1] : this.view.sight();
    for (const [place, tile] of this.inSight()) if (from <= place && place < to) this.seen.set(tile.row, tile.action);
    clearTimeout(this.fetchTimer);
    this.fetchTimer = setTimeout(() => this.fetchTiles(), this.view.scroll.hasJumped ? JUMP_REST_MS : 0);
    clearTimeout(this.suggestTimer);
    if (!this.hasModel || this.showsSuggestions) this.suggestTimer = setTimeout(() => this.fetchSuggestions(), SUGGEST_AFTER_MS);
  }

  places(extra) {
    const [from, to] = this.view.span(extra);
    return Array.from({ length: Math.max(Math.min(to, this.total) - from, 0) }, (_, index) => from + index);
  }

  inSight() {
    return this.places(0).filter((place) => this.tiles.has(place)).map((place) => [place, this.tiles.get(place)]);
  }

  // One request at a time, for somewhat more than is needed. It is dropped once all of it has scrolled away.
  async fetchTiles() {
    const lacking = (extra) => this.places(extra).filter((place) => !this.tiles.has(place));
    const needed = lacking(2);
    if (!needed.length || this.isMoving || !this.root.isConnected) return;
    if (this.fetching && needed.some((place) => this.fetching.from <= place && place < this.fetching.to)) return;
    this.fetching?.abort();
    const wanted = lacking(this.asker.route ? 5 : 2);
    const span = { from: wanted[0], to: wanted.at(-1) + 1 };
    const fetching = (this.fetching = Object.assign(new AbortController(), span));
    try {
      const found = await this.asker.ask("grid.tiles", { listing: this.listing, ...span, size: this.pictureSize() }, fetching.signal);
      this.fetching = null;
      if (found.gone) return this.refresh();
      this.keep(found);
      this.draw();
    } catch (error) {
      if (fetching.signal.aborted) return;
      this.fetching = null;
      this.actions.say(error.message, true);
      this.fetchTimer = setTimeout(() => this.fetchTiles(), TILES_AGAIN_MS);
    }
  }

  async fetchSuggestions() {
    const asked = this.inSight().filter(([, tile]) => !("suggested" in tile));
    if (!asked.length || this.isSuggesting || !this.root.isConnected) return;
    this.isSuggesting = true;
    const found = await this.asker.ask("grid.suggestions", { rows: asked.map(([, tile]) => tile.row) }).catch(() => []);
    this.isSuggesting = false;
    asked.forEach(([place, tile], index) => this.tiles.get(place) === tile && this.tiles.set(place, { ...tile, suggested: found[index] ?? "" }));
    this.draw();
  }

  // A range takes the state of the place that was clicked before.
  toggle(place, isRange) {
    if (isRange && this.anchor !== null) this.tick(this.anchor, place, this.ticks.has(this.anchor));
    else this.tick(place, place, !this.ticks.has(place));
  }

  tick(one, other, isTicked) {
    this.setTicks(this.ticks.changed(Math.min(one, other), Math.max(one, other) + 1, isTicked), other);
  }

  tickAll() {
    if (this.total) this.setTicks(new Ticks([[0, this.total]]), null);
  }

  untickAll() {
    this.setTicks(new Ticks(), null);
  }

  setTicks(ticks, anchor) {
    this.ticks = ticks;
    this.anchor = anchor;
    this.draw();
    this.options.onTicks?.(this.selection());
  }
}
