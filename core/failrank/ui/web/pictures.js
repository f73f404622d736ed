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

  async add(key, dataUri) {
    if (this.entries.has(key)) return;
    const entry = { image: null, url: null };
    this.entries.set(key, entry);
    try {
      const image = new Image();
      image.src = entry.url = URL.createObjectURL(await (await fetch(dataUri)).blob());
      await image.decode();
      entry.image = image;
    } catch {
      this.drop(key); // The next request asks for it again.
    }
    this.onReady();
  }

  // Forget the oldest pictures, except those in use.
  trim(inUse) {
    for (const key of this.entries.keys()) {
      if (this.entries.size <= PICTURES_KEPT) break;
      if (!inUse.has(key)) this.drop(key);
    }
  }

  drop(key) {
    URL.revokeObjectURL(this.entries.get(key)?.url ?? "");
    this.entries.delete(key);
  }
}
