const HOVER_DELAY_MS = 30;
// A new view may bring other points, and drawing them would cut a turn of the wheel short.
const VIEW_DELAY_MS = 300;
const POINTER_GAP = 16;

const isHidden = (trace) => trace.visible === "legendonly";

// Listens to the plotly map: shows the hovered image, and reports clicks and lasso outlines.
class MapEvents {
  constructor(parent) {
    this.tip = element("div", { className: "fr-tip", hidden: true });
    this.known = new Map();
    this.hovered = null;
    parent.append(this.tip);
    // Streamlit replaces the chart's element whenever the figure changes.
    const observer = new MutationObserver(() => (parent.isConnected ? this.attach() : observer.disconnect()));
    observer.observe(document.body, { childList: true, subtree: true });
    this.attach();
  }

  attach() {
    const chart = document.querySelector(".st-key-map-chart .js-plotly-plot");
    if (!chart?.on || (chart === this.chart && chart.on === this.subscribe)) return;
    [this.chart, this.subscribe] = [chart, chart.on];
    this.known.clear();
    chart.on("plotly_hover", ({ points, event }) => this.hover(points[0].customdata, event));
    chart.on("plotly_unhover", () => this.hover(null));
    chart.on("plotly_click", ({ points }) => this.component.setTriggerValue("pick", { row: points[0].customdata }));
    chart.on("plotly_selected", (selection) => this.select(selection));
    chart.on("plotly_deselect", () => this.component.setTriggerValue("pick", { row: null }));
    for (const name of ["relayout", "restyle", "selected"]) chart.on(`plotly_${name}`, () => this.reportViewSoon());
    for (const name of ["relayouting", "selecting"]) chart.on(`plotly_${name}`, () => clearTimeout(this.viewTimer));
    // A figure that comes with an outline reports it as a selection too; only the pointer's count.
    this.touched = false;
    chart.addEventListener("pointerdown", () => (this.touched = true), true);
  }

  reportViewSoon() {
    clearTimeout(this.viewTimer);
    this.viewTimer = setTimeout(() => this.reportView(), this.component.data.sampled ? VIEW_DELAY_MS : 0);
  }

  reportView() {
    const { xaxis, yaxis, dragmode } = this.chart.layout;
    const [x, y] = [xaxis, yaxis].map((axis) => (axis.autorange ? null : axis.range));
    const hidden = this.chart.data.filter(isHidden).map((trace) => trace.name);
    this.component.setStateValue("view", { x, y, tool: dragmode, hidden });
  }

  select(selection) {
    const { lassoPoints, range } = selection ?? {};
    if (!this.touched || (!lassoPoints && !range)) return;
    const polygon = lassoPoints
      ? lassoPoints.x.map((x, position) => [x, lassoPoints.y[position]])
      : [[0, 0], [1, 0], [1, 1], [0, 1]].map(([x, y]) => [range.x[x], range.y[y]]);
    // Groups switched off in the legend stay out of the region.
    const groups = this.chart.data.filter((trace) => !isHidden(trace)).map((trace) => trace.meta);
    this.component.setTriggerValue("pick", { polygon, groups });
  }

  hover(row, pointer) {
    [this.hovered, this.pointer] = [row, pointer];
    clearTimeout(this.timer);
    if (row !== null) this.timer = setTimeout(() => this.component.setStateValue("hover", row), HOVER_DELAY_MS);
    this.draw();
  }

  receive(component) {
    this.component = component;
    const { hover } = component.data;
    if (hover) this.known.set(hover.row, hover);
    this.draw();
  }

  draw() {
    const hover = this.known.get(this.hovered);
    this.tip.hidden = !hover;
    if (!hover) return;
    this.tip.replaceChildren(element("img", { src: hover.src, alt: hover.lines[0] }), ...hover.lines.map((text) => line(text)));
    const { clientX, clientY } = this.pointer;
    this.tip.style.left = `${Math.min(clientX + POINTER_GAP, innerWidth - this.tip.offsetWidth)}px`;
    this.tip.style.top = `${Math.min(clientY + POINTER_GAP, innerHeight - this.tip.offsetHeight)}px`;
  }
}

export default function (component) {
  const parent = component.parentElement;
  (parent.failrankEvents ??= new MapEvents(parent)).receive(component);
}
