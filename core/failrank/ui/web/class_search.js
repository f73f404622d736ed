const MATCHES_SHOWN = 8;

function searchable(text) {
  return text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase().trim();
}

// Lower is better: the whole name, one of its synonyms, its start, a word's start, then anywhere.
function matchRank(name, query) {
  if (name === query) return 0;
  if (name.split(/\s*,\s*/).includes(query)) return 1;
  if (name.startsWith(query)) return 2;
  if (name.split(/[^\p{L}\p{N}]+/u).some((word) => word.startsWith(query))) return 3;
  return query.split(/\s+/).every((part) => name.includes(part)) ? 4 : null;
}

// Type-ahead over the class names. `onPick` gets a class index and returns whether it was taken.
class ClassSearch {
  constructor(classes, onPick) {
    this.classes = classes;
    this.names = classes.map(searchable);
    this.onPick = onPick;
    this.matches = [];
    this.active = 0;
    this.input = element("input", {
      placeholder: `Press / to search ${classes.length.toLocaleString("en")} classes`,
      autocomplete: "off",
      spellcheck: false,
      role: "combobox",
      "aria-label": "Search classes",
      "aria-controls": "fr-matches",
      "aria-expanded": "false",
      oninput: () => this.search(),
      onkeydown: (event) => this.onKey(event),
      onblur: () => this.clear(),
    });
    this.list = element("div", { id: "fr-matches", className: "fr-matches", role: "listbox", hidden: true });
    this.root = box("fr-search", this.input, this.list);
  }

  search() {
    const query = searchable(this.input.value);
    this.matches = this.names
      .map((name, index) => ({ index, rank: query ? matchRank(name, query) : null }))
      .filter(({ rank }) => rank !== null)
      .sort((a, b) => a.rank - b.rank)
      .slice(0, MATCHES_SHOWN)
      .map(({ index }) => index);
    this.active = 0;
    this.draw();
  }

  draw() {
    const options = this.matches.map((index, position) =>
      element(
        "div",
        {
          role: "option",
          "aria-selected": position === this.active,
          onmousedown: (event) => {
            event.preventDefault();
            this.pick(index);
          },
        },
        this.classes[index],
      ),
    );
    this.list.replaceChildren(...(options.length ? options : [box("fr-muted", "No class matches")]));
    this.list.hidden = !this.input.value.trim();
    this.input.setAttribute("aria-expanded", !this.list.hidden);
  }

  onKey(event) {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (event.isComposing) return;
    if (event.key === "Escape") this.input.blur();
    else if (!this.matches.length) return;
    else if (event.key === "Enter" && !event.repeat) this.pick(this.matches[this.active]);
    else if (event.key === "Tab") {
      event.preventDefault();
      this.input.value = this.classes[this.matches[this.active]];
      this.search();
    } else if (step) {
      event.preventDefault();
      this.active = (this.active + step + this.matches.length) % this.matches.length;
      this.draw();
    }
  }

  pick(index) {
    if (this.onPick(index)) this.input.blur();
  }

  clear() {
    this.input.value = "";
    this.search();
  }
}
