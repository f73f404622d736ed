const SALIENCY_POLL_MS = 120;
const SALIENCY_SLOW_POLL_MS = 400;
const QUICK_POLLS = 6;
const HEAT_SIDE = 256;
const OVERLAY_SIDE = 1024;
// Red, green, blue and opacity, from no weight to the most. They differ in lightness, so colour is not needed to read them.
const HEAT_COLOURS = [[8, 6, 40, 165], [110, 30, 120, 120], [240, 100, 30, 105], [255, 240, 110, 130]];

// Where the model looked, laid over the image on request. It goes with the image, and when the prediction is hidden.
class Saliency {
  constructor(card, viewer) {
    this.card = card;
    this.viewer = viewer;
    this.item = null;
    this.request = null;
    this.button = toolButton("◎", "Where the model looked (V)", () => this.toggle());
    this.button.append(element("span", { className: "fr-tool-text" }, "Where the model looked"));
    this.button.ariaPressed = false;
  }

  follow(item, blind, predicted) {
    if (this.request && (item !== this.item || blind || predicted !== this.predicted)) this.end();
    Object.assign(this, { item, blind, predicted });
  }

  toggle() {
    if (this.request) this.end();
    else if (this.blind) this.card.say("Where the model looked is hidden with the prediction, so that it cannot sway you.");
    else if (this.item !== null) this.fetch();
  }

  async fetch() {
    const request = { item: this.item };
    this.request = request;
    this.button.ariaPressed = true;
    this.say("Running the model…", true);
    try {
      for (let polls = 0; this.request === request && this.card.isMounted(); polls++) {
        const reply = await this.card.ask("saliency", request);
        if (this.request !== request) return;
        if (reply.heat) return this.show(reply);
        this.say(reply.stage, true);
        await new Promise((resolve) => setTimeout(resolve, polls < QUICK_POLLS ? SALIENCY_POLL_MS : SALIENCY_SLOW_POLL_MS));
      }
    } catch (error) {
      if (this.request !== request) return;
      this.end();
      this.card.say(error.message);
    }
  }

  show({ method, className, heat, box: edges }) {
    const { naturalWidth, naturalHeight } = this.viewer.image;
    const isCropped = edges.some((edge, side) => (side < 2 ? edge : 1 - edge) > 0.01);
    const meaning = heat.flat().some(Boolean) ? "Yellow counts most." : "No part of the image supports it.";
    this.viewer.setOverlay(heatOverlay(heat, edges, naturalWidth / naturalHeight, isCropped));
    this.say(`${method} for “${className}”. ${meaning}${isCropped ? " It sees only what is in the frame." : ""}`);
  }

  end() {
    this.request = null;
    this.button.ariaPressed = false;
    this.viewer.setOverlay(null);
    this.say("");
  }

  say(text, isWorking = false) {
    assign(this.viewer.status, { textContent: text, title: text });
    this.button.classList.toggle("fr-working", isWorking);
  }
}

// `edges` are where the model's input lies on the image: left, top, right and bottom, as shares of it.
function heatOverlay(heat, edges, aspect, isCropped) {
  const side = (share) => Math.max(Math.round(OVERLAY_SIDE * Math.min(share, 1)), 1);
  const canvas = element("canvas", { width: side(aspect), height: side(1 / aspect), "aria-hidden": true });
  const [left, top, right, bottom] = edges.map((edge, place) => edge * (place % 2 ? canvas.height : canvas.width));
  const frame = [left, top, right - left, bottom - top];
  const context = canvas.getContext("2d");
  if (isCropped) {
    context.fillStyle = "rgb(0 0 0 / 75%)";
    context.fillRect(0, 0, canvas.width, canvas.height);
    context.clearRect(...frame);
  }
  context.drawImage(heatPicture(heat), ...frame);
  if (isCropped) {
    Object.assign(context, { strokeStyle: "white", lineWidth: 3 });
    context.setLineDash([12, 8]);
    context.strokeRect(...frame);
  }
  return canvas;
}

// The values are smoothed first and coloured then, as blended colours would be none of the scale's.
function heatPicture(heat) {
  const cells = element("canvas", { width: heat[0].length, height: heat.length });
  const greys = Uint8ClampedArray.from(heat.flat().flatMap((value) => [255 * value, 0, 0, 255]));
  cells.getContext("2d").putImageData(new ImageData(greys, cells.width), 0, 0);
  const picture = element("canvas", { width: HEAT_SIDE, height: HEAT_SIDE });
  const context = picture.getContext("2d");
  context.drawImage(cells, 0, 0, HEAT_SIDE, HEAT_SIDE);
  const pixels = context.getImageData(0, 0, HEAT_SIDE, HEAT_SIDE);
  for (let at = 0; at < pixels.data.length; at += 4) {
    const place = (pixels.data[at] / 256) * (HEAT_COLOURS.length - 1);
    const [low, high] = HEAT_COLOURS.slice(Math.floor(place));
    for (let part = 0; part < 4; part++) pixels.data[at + part] = low[part] + (high[part] - low[part]) * (place % 1);
  }
  context.putImageData(pixels, 0, 0);
  return picture;
}
