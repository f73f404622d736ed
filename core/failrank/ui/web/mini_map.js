const MAP_WIDTH = 640;
const MAP_HEIGHT = 420;
const MAP_MARGIN = 18;

// The pool with the queue marked. A canvas, because it is drawn again on every key press.
class MiniMap {
  constructor() {
    const canvas = () => element("canvas", { width: MAP_WIDTH, height: MAP_HEIGHT });
    [this.background, this.canvas] = [canvas(), canvas()];
    this.canvas.setAttribute("role", "img");
    this.canvas.setAttribute("aria-label", "Map of the pool, with the queue marked");
    this.key = null;
    this.status = box("fr-muted");
    const entry = (kind, text) => element("span", {}, element("i", { className: `fr-dot fr-dot-${kind}` }), text);
    this.legend = box("fr-legend fr-muted", entry("now", "this image"), entry("queue", "queue"), entry("failure", "failures found"));
    this.root = box("fr-map", this.canvas, this.legend, this.status);
  }

  setPool(key, points) {
    this.key = key;
    this.ranges = [0, 1].map((axis) => {
      const values = points.map((point) => point[axis]);
      return [Math.min(...values), Math.max(...values)];
    });
    const context = this.background.getContext("2d");
    context.clearRect(0, 0, MAP_WIDTH, MAP_HEIGHT);
    this.dots(context, points, points.length > 500 ? 2 : 5, "rgb(140 140 140 / 45%)");
  }

  draw(map, queue, current) {
    const ready = Boolean(map.key) && map.key === this.key;
    this.canvas.hidden = this.legend.hidden = !ready;
    this.status.textContent = map.status;
    if (!ready) return;
    const context = this.canvas.getContext("2d");
    context.clearRect(0, 0, MAP_WIDTH, MAP_HEIGHT);
    context.drawImage(this.background, 0, 0);
    this.dots(context, map.failures, 4, "#e76300");
    this.dots(context, queue.filter(Boolean), 6, "#3f90da");
    if (current) {
      context.beginPath();
      context.arc(...this.place(current), 12, 0, 2 * Math.PI);
      context.lineWidth = 4;
      context.strokeStyle = getComputedStyle(this.root).color;
      context.stroke();
    }
  }

  place(point) {
    const [x, y] = this.ranges.map(([low, high], axis) => (high > low ? (point[axis] - low) / (high - low) : 0.5));
    return [MAP_MARGIN + x * (MAP_WIDTH - 2 * MAP_MARGIN), MAP_MARGIN + (1 - y) * (MAP_HEIGHT - 2 * MAP_MARGIN)];
  }

  dots(context, points, radius, colour) {
    context.fillStyle = colour;
    for (const point of points) {
      context.beginPath();
      context.arc(...this.place(point), radius, 0, 2 * Math.PI);
      context.fill();
    }
  }
}
