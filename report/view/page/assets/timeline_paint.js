// Paints the timeline. A view has `edges` (where each row starts on the axis, and where the last
// ends), the span `from` to `to`, the bytes at its `top`, and the `chosen` row.

const PLOT = { left: 62, right: 4, top: 20, bottom: 42 };
const PHASE_SHADES = {
  forward: 0.14,
  backward: 0.38,
  optimizer: 0.62,
  inference: 0.26,
  compiled: 0.38,
};

/** The row that covers `position` on the axis. */
function rowAt(edges, position) {
  let [low, high] = [0, edges.length - 2];
  while (low < high) {
    const middle = (low + high + 1) >> 1;
    if (edges[middle] <= position) low = middle;
    else high = middle - 1;
  }
  return low;
}

/** For each pixel, the fullest of the rows that touch it: no zoom hides a peak. */
function pixelColumns(rows, { edges, from, to }, count) {
  const positionOf = (pixel) => from + ((to - from) * pixel) / count;
  return Array.from({ length: count }, (_, pixel) => {
    let index = pixel === 0 && from <= edges[0] ? 0 : rowAt(edges, positionOf(pixel));
    let { reserved } = rows[index];
    const last = rowAt(edges, positionOf(pixel + 1));
    for (let i = index + 1; i <= last; i++) {
      if (rows[i].allocated > rows[index].allocated) index = i;
      reserved = Math.max(reserved, rows[i].reserved);
    }
    return { index, row: rows[index], reserved };
  });
}

/** Stretches of neighbouring columns with the same key. */
function runsOf(pixels, keyOf) {
  const runs = [];
  pixels.forEach((pixel, x) => {
    const key = keyOf(pixel);
    if (runs.at(-1)?.key !== key) runs.push({ key, start: x, pixel });
    runs.at(-1).end = x + 1;
  });
  return runs;
}

function paintScale(context, plot, top) {
  const [unit, name] = top >= 2 ** 32 ? [2 ** 30, "GiB"] : [2 ** 20, "MiB"];
  const power = 10 ** Math.floor(Math.log10(top / unit / 6));
  const step = [1, 2, 5, 10].map((each) => each * power).find((each) => top / unit / each <= 6);
  for (let i = 0; i * step * unit <= top; i++) {
    const y = Math.round(plot.y(i * step * unit)) + 0.5;
    paintLine(context, [[0, y], [plot.width, y]], "line");
    paintText(context, i ? `${+(i * step).toPrecision(3)} ${name}` : "0", -6, y, "dim", "right");
  }
}

function paintBuckets(context, plot, pixels) {
  const fillColumns = (paint, low, high) => {
    context.beginPath();
    for (const { start, end, pixel } of plot.runs) {
      const y = plot.y(high(pixel, start));
      context.rect(start, y, end - start, plot.y(low(start)) - y);
    }
    context.fillStyle = fillStyleOf(context, paint);
    context.fill();
  };
  fillColumns("cached", () => 0, (pixel) => pixel.reserved);
  const floor = pixels.map(() => 0);
  for (const bucket of names.stacking) {
    const bytesOf = (pixel) => pixel.row.buckets[bucket];
    fillColumns(names.buckets[bucket], (x) => floor[x], (pixel, x) => floor[x] + bytesOf(pixel));
    pixels.forEach((pixel, x) => (floor[x] += bytesOf(pixel)));
  }
  const reserved = plot.runs.flatMap(({ start, end, pixel }) =>
    [start, end].map((x) => [x, plot.y(pixel.reserved)]),
  );
  paintLine(context, reserved, "ink", 1.75);
}

/** Veils as much of what is reserved as has no pages, so the veil's lower edge is what is resident. */
function paintAsleep(context, plot) {
  context.save();
  context.globalAlpha = 0.75;
  context.fillStyle = fillStyleOf(context, "card");
  for (const { start, end, pixel } of plot.runs.filter((run) => run.pixel.row.asleep)) {
    const y = plot.y(pixel.reserved) + 1;
    context.fillRect(start, y, end - start, plot.y(pixel.reserved - pixel.row.asleep) - y);
  }
  context.restore();
}

/** On a pale line, so that it shows against every bucket's colour. */
function paintTheory(context, plot) {
  const points = plot.runs.flatMap(({ start, end, pixel }) =>
    [start, end].map((x) => [x, plot.y(pixel.row.theory)]),
  );
  paintLine(context, points, "card", 2.5);
  paintLine(context, points, "ink", 1.5, [3, 3]);
}

function paintSteps(context, plot, pixels, view) {
  const fits = (text, { start, end }) => context.measureText(text).width + 6 < end - start;
  for (const run of runsOf(pixels, ({ row }) => `${row.step} ${row.phase}`)) {
    const { phase } = run.pixel.row;
    const shade = PHASE_SHADES[phase] ?? 0.05;
    context.fillStyle = themeColour("ink");
    context.globalAlpha = shade;
    context.fillRect(run.start, plot.height + 4, run.end - run.start, 16);
    context.globalAlpha = 1;
    const label = [phase, phase[0]].find((text) => fits(text, run));
    const [x, colour] = [(run.start + run.end) / 2, shade > 0.5 ? "card" : "ink"];
    if (label) paintText(context, label, x, plot.height + 12.5, colour, "center");
  }
  let free = 0;
  for (const { key: step, start, pixel } of runsOf(pixels, ({ row }) => row.step)) {
    const time = view.byTime ? `, ${pixel.row.seconds.toFixed(2)} s` : "";
    const label = `step ${countText(step)}${time}`;
    const end = start + context.measureText(label).width + 4;
    if (!step || start < free || end > plot.width) continue;
    paintLine(context, [[start + 0.5, plot.height], [start + 0.5, plot.height + 38]], "dim");
    paintText(context, label, start + 4, plot.height + 32, "dim");
    free = end + 24;
  }
}

function paintMarks(context, plot, device, view) {
  const { rows, incidents } = device.timeline;
  const xOfRow = (index) => {
    const middle = (view.edges[index] + view.edges[index + 1]) / 2;
    return ((middle - view.from) / (view.to - view.from)) * plot.width;
  };
  const upright = (x, ...style) => paintLine(context, [[x, -4], [x, plot.height]], ...style);
  const isShown = (x) => x >= 0 && x <= plot.width;
  const side = (x) => (x > plot.width / 2 ? "right" : "left");

  const x = xOfRow(view.chosen);
  if (isShown(x)) {
    upright(x, "accent", 1.5);
    const { allocated } = rows[view.chosen];
    const label = `${allocated === device.peak_allocated ? "peak " : ""}${sizeText(allocated)}`;
    paintText(context, label, x, -11, "accent", x < 60 || x > plot.width - 60 ? side(x) : "center");
  }
  if (device.total && device.total <= view.top) {
    const y = plot.y(device.total);
    paintLine(context, [[0, y], [plot.width, y]], "bad", 1.5, [6, 4]);
    paintLabel(context, `GPU total ${sizeText(device.total)}`, 4, y + 11, "bad");
  } else if (device.total) {
    paintLabel(context, `↑ GPU total ${sizeText(device.total)}`, 4, 8, "dim");
  }
  const eventEdges = [...rows.map((row) => row.event), device.timeline.end];
  let labelled = Infinity;
  for (const { event, isGap, amount } of [...incidents].reverse()) {
    const at = xOfRow(rowAt(eventEdges, event));
    if (!isShown(at)) continue;
    upright(at, isGap ? "dim" : "bad", 2, isGap ? [3, 3] : []);
    if (labelled - at < 260) continue;
    labelled = at;
    const label = isGap
      ? `gap of ${plural(amount, "allocation")}`
      : `✕ out of memory, asking for ${sizeText(amount)}`;
    const beside = at + (side(at) === "left" ? 3 : -3);
    paintLabel(context, label, beside, isGap ? 54 : 34, isGap ? "dim" : "bad", side(at));
  }
}

/** Returns the columns that it painted. */
function paintTimeline(context, width, height, device, view) {
  const plot = {
    width: Math.max(1, Math.floor(width - PLOT.left - PLOT.right)),
    height: height - PLOT.top - PLOT.bottom,
    y: (bytes) => plot.height * (1 - Math.min(bytes / view.top, 1)),
  };
  const pixels = pixelColumns(device.timeline.rows, view, plot.width);
  plot.runs = runsOf(pixels, ({ index, reserved }) => `${index} ${reserved}`);
  context.translate(PLOT.left, PLOT.top);
  paintScale(context, plot, view.top);
  paintBuckets(context, plot, pixels);
  paintAsleep(context, plot);
  if (device.theory_source) paintTheory(context, plot);
  paintSteps(context, plot, pixels, view);
  paintMarks(context, plot, device, view);
  return pixels;
}
