// Canvases that stay sharp, and follow the window's size and the theme.

const rootStyle = getComputedStyle(document.documentElement);
const themeColour = (name) => rootStyle.getPropertyValue(`--${name}`).trim();

/** The canvas twin of `painted`. */
function fillStyleOf(context, paint) {
  if (!HATCHING[paint]) return themeColour(paint);
  const side = 7;
  const tile = Object.assign(document.createElement("canvas"), { width: side, height: side });
  const pen = tile.getContext("2d");
  pen.fillStyle = themeColour(paint);
  pen.fillRect(0, 0, side, side);
  pen.strokeStyle = themeColour("card");
  pen.lineWidth = 1.2;
  const slope = { rising: -1, falling: 1, level: 0 }[HATCHING[paint]];
  for (const middle of [-side / 2, side / 2, (3 * side) / 2]) {
    pen.moveTo(-side / 2, middle - slope * side);
    pen.lineTo((3 * side) / 2, middle + slope * side);
  }
  pen.stroke();
  return context.createPattern(tile, "repeat");
}

/** Gives the canvas a `repaint` method, which calls paint(context, width, height) in CSS pixels. */
function chartCanvas(attributes, paint) {
  const canvas = element("canvas", { tabindex: 0, role: "application", ...attributes });
  canvas.repaint = () => {
    const { clientWidth: width, clientHeight: height } = canvas;
    if (!width) return;
    canvas.width = Math.round(width * devicePixelRatio);
    canvas.height = Math.round(height * devicePixelRatio);
    const context = canvas.getContext("2d");
    context.scale(devicePixelRatio, devicePixelRatio);
    context.font = `12px ${getComputedStyle(canvas).fontFamily}`;
    context.textBaseline = "middle";
    paint(context, width, height);
  };
  new ResizeObserver(canvas.repaint).observe(canvas);
  return canvas;
}

function paintText(context, text, x, y, colour, align = "left") {
  context.fillStyle = themeColour(colour);
  context.textAlign = align;
  context.fillText(text, x, y);
}

/** Text on a plate of the card's colour, which reads over anything. */
function paintLabel(context, text, x, y, colour, align = "left") {
  const width = context.measureText(text).width + 8;
  const left = { left: x, center: x - width / 2, right: x - width }[align];
  context.fillStyle = themeColour("card");
  context.globalAlpha = 0.88;
  context.fillRect(left, y - 8, width, 16);
  context.globalAlpha = 1;
  paintText(context, text, left + 4, y, colour);
}

function paintLine(context, points, colour, width = 1, dashes = []) {
  context.beginPath();
  for (const [x, y] of points) context.lineTo(x, y);
  context.strokeStyle = themeColour(colour);
  context.lineWidth = width;
  context.setLineDash(dashes);
  context.stroke();
}
