const PICTURES_KEPT = 200;

// Decoded images by key. The server sends only those that `keys` does not list.
class Pictures {
  constructor(onReady) {
    this.onReady = onReady;
    this.entries = new Map();
  }

  keys() {
    return [...this.entries.keys()];
  }

  get(key) {
    return this.entries.get(key)?.image ?? null;
  }

  // An element for showing the picture in `place` too. It is kept, as making one costs a load.
  copyFor(key, place, alt) {
    const entry = this.entries.get(key);
    if (!entry?.image) return null;
    if (!entry.copies.has(place)) entry.copies.set(place, element("img", { src: entry.image.src, alt }));
    return entry.copies.get(place);
  }

  async add(key, dataUri) {
    if (this.entries.has(key)) return;
    const entry = { image: null, copies: new Map() };
    this.entries.set(key, entry);
    try {
      const image = element("img", { src: dataUri });
      await image.decode();
      entry.image = image;
    } catch {
      this.entries.delete(key); // The next request asks for it again.
    }
    this.onReady();
  }

  // Forget the oldest pictures, except those in use.
  trim(inUse) {
    for (const key of this.entries.keys()) {
      if (this.entries.size <= PICTURES_KEPT) break;
      if (!inUse.has(key)) this.entries.delete(key);
    }
  }
}
