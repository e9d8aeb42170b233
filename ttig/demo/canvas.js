// Gradio runs this once, with `element`, `props`, `trigger` and `watch` in scope. canvas.py describes props.value.
const side = props.side;
const find = (selector) => element.querySelector(selector);
const canvas = find("canvas");
const tools = [find(".eraser"), ...element.querySelectorAll(".brush")];
const rgba = (colour) => [1, 3, 5].map((start) => parseInt(colour.slice(start, start + 2), 16)).concat(255);
const colours = [[0, 0, 0, 0], ...props.brushes.map((brush) => rgba(brush.colour))];
const earlier = [];
let strokes, last, brush = 1;

function draw() {
  const image = new ImageData(side, side);
  strokes.forEach((number, pixel) => number && image.data.set(colours[number], 4 * pixel));
  canvas.getContext("2d").putImageData(image, 0, 0);
  tools.forEach((tool, number) => tool.setAttribute("aria-pressed", number === brush));
}

function load(value) {
  strokes = Uint8Array.from(value, Number);
  draw();
}

function remember() {
  earlier.push(strokes.join(""));
  earlier.splice(0, earlier.length - 50);
}

function publish() {
  props.value = strokes.join("");
  trigger("input");
}

function stamp(x, y, radius) {
  for (let row = Math.max(Math.floor(y - radius), 0); row < Math.min(y + radius, side); row++) {
    for (let column = Math.max(Math.floor(x - radius), 0); column < Math.min(x + radius, side); column++) {
      if (Math.hypot(column + 0.5 - x, row + 0.5 - y) <= radius) strokes[row * side + column] = brush;
    }
  }
}

function paintTo(event) {
  const x = (event.offsetX * side) / canvas.clientWidth;
  const y = (event.offsetY * side) / canvas.clientHeight;
  const [fromX, fromY] = last ?? [x, y];
  const steps = Math.ceil(Math.hypot(x - fromX, y - fromY)) || 1;
  const radius = find("input").valueAsNumber;
  for (let step = 1; step <= steps; step++) {
    stamp(fromX + ((x - fromX) * step) / steps, fromY + ((y - fromY) * step) / steps, radius);
  }
  last = [x, y];
  draw();
}

canvas.onpointerdown = (event) => {
  if (event.button !== 0 || !event.isPrimary) return;
  canvas.setPointerCapture(event.pointerId);
  remember();
  paintTo(event);
};
canvas.onpointermove = (event) => last && event.isPrimary && paintTo(event);
canvas.onpointerup = canvas.onpointercancel = () => {
  last = undefined;
  publish();
};
tools.forEach((tool, number) => {
  tool.onclick = () => {
    brush = number;
    draw();
  };
});
find(".undo").onclick = () => {
  load(earlier.pop() ?? props.value);
  publish();
};
find(".clear").onclick = () => {
  remember();
  load("0".repeat(side * side));
  publish();
};
watch("value", () => {
  if (props.value === strokes.join("")) return draw();
  remember();
  load(props.value);
});
load(props.value);
