// The axis of accuracy begins at one of these.
const CURVE_FLOORS = [0.9, 0.8, 0.6, 0.4, 0.2, 0];

// The guesses' audited accuracy against the number of labels, with its interval as a band.
class AccuracyCurve {
  constructor() {
    this.paths = ["band", "line", "dots"].map((kind) => svgElement("path", { class: `fr-curve-${kind}` }));
    // The drawing is stretched to its box, and the axes' words are not part of it, so they keep their size.
    this.plot = svgElement("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img" }, ...this.paths);
    [this.up, this.along] = [box("fr-curve-up"), box("fr-curve-along")];
    this.empty = box("fr-none fr-muted", "Once there is an accuracy figure, a curve here shows how it grows.");
    this.root = box("fr-curve", this.up, this.plot, this.along, this.empty);
  }

  draw(points) {
    const signature = JSON.stringify(points);
    if (signature === this.drawn) return;
    this.drawn = signature;
    this.empty.hidden = points.length > 0;
    this.root.classList.toggle("fr-unplotted", !points.length);
    const told = points.map(({ labels, accuracy, low, high }) => `${labels.toLocaleString("en")} labels: ${percent(accuracy)} (${percent(low)} to ${percent(high)})`);
    this.root.title = told.join("\n");
    this.plot.setAttribute("aria-label", `Accuracy against labels. ${told.join("; ")}`);
    if (!points.length) return;
    const most = points.at(-1).labels;
    const floor = CURVE_FLOORS.find((floor) => points.every(({ low }) => low >= floor));
    const place = (labels, share) => `${((100 * labels) / most).toFixed(1)},${((100 * (1 - share)) / (1 - floor)).toFixed(1)}`;
    const places = (key) => points.map((point) => place(point.labels, point[key]));
    const shapes = [`M${[...places("high"), ...places("low").reverse()].join("L")}Z`, `M${places("accuracy").join("L")}`, `M${places("accuracy").join("h0M")}h0`];
    this.paths.forEach((path, i) => path.setAttribute("d", shapes[i]));
    const spans = (...texts) => texts.map((text) => element("span", {}, text));
    this.up.replaceChildren(...spans(...[1, (1 + floor) / 2, floor].map((share) => `${Math.round(100 * share)}%`)));
    this.along.replaceChildren(...spans("0", `${most.toLocaleString("en")} label${most === 1 ? "" : "s"} learned`));
  }
}
