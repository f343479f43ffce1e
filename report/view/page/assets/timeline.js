// The timeline's section: zooming, panning, and who holds the memory at the chosen moment.

const ZOOM_STEP = 1.6;
const FEWEST_ROWS = 8;
/** A run that fills less of its GPU than this is drawn to its own height at first. */
const SMALLEST_SHARE_OF_GPU = 0.5;

function momentPanel(timeline, row) {
  const buckets = stacked(row.buckets).sort((a, b) => b[1] - a[1]);
  const holders = timeline.sourcesOf(row);
  const rest = row.allocated - sum(holders.map((holder) => holder.bytes));
  const time = row.seconds ? `, at ${row.seconds.toFixed(3)} s` : "";
  return [
    titled(
      ["In ", whenText(row), time, ": ", size(row.allocated), " of ", size(row.reserved), " reserved"],
      table(
        ["Bucket.tight", "Live.number", ".wide"],
        buckets.map((part) => [keyed(part[0]), size(part[1]), bar([part], buckets[0][1])]),
      ),
    ),
    titled(
      "Held by",
      table(
        ["Line.wide", "Bucket.tight", "Live.number"],
        [
          ...holders.map((each) => [placeWithInner(each.at), keyed(each.bucket), size(each.bytes)]),
          rest > 0 && [element("span.dim", null, "the rest"), "", size(rest)],
        ],
        "holders",
      ),
    ),
  ];
}

function rowTooltip({ row, reserved }) {
  const line = (name, bytes) => element("div.row", null, name, size(bytes, "span.push"));
  return [
    element("b", null, whenText(row)),
    line("reserved", reserved),
    row.asleep > 0 && line("asleep", row.asleep),
    line("allocated", row.allocated),
    row.theory !== null && line("theory", row.theory),
    stacked(row.buckets).reverse().map(([bucket, bytes]) => line(keyed(bucket), bytes)),
  ];
}

class Timeline {
  constructor(device) {
    this.device = device;
    this.rows = device.timeline.rows;
    this.peak = this.rows.reduce(
      (best, row, i) => (row.allocated > this.rows[best].allocated ? i : best),
      0,
    );
    this.pixels = [];
    this.panel = element("div.columns", { id: "moment" });
    this.announcer = element("span.spoken", { "aria-live": "polite" });
    this.canvas = chartCanvas(
      { "aria-label": "Memory over time, by bucket", ...this.pointerHandlers(), ...this.keys() },
      (...surface) => (this.pixels = paintTimeline(...surface, device, this)),
    );
    this.setAxis(false);
    this.highest = Math.max(device.peak_allocated, device.pool?.off_chart ? 1 : device.peak_reserved, 1);
    this.setWholeGpu(this.highest >= SMALLEST_SHARE_OF_GPU * (device.total ?? Infinity));
    this.choose(this.peak);
  }

  setAxis(byTime) {
    this.byTime = byTime;
    this.edges = this.rows.map((row) => (byTime ? row.seconds : row.event));
    const last = this.edges.at(-1);
    this.edges.push(byTime ? last + (last - this.edges[0]) / 500 : this.device.timeline.end);
    this.showAll();
  }

  setWholeGpu(wholeGpu) {
    this.wholeGpu = wholeGpu;
    this.top = Math.max(1.1 * this.highest, wholeGpu ? 1.04 * this.device.total : 0);
    this.canvas.repaint();
  }

  show(from, span) {
    const [first, last] = [this.edges[0], this.edges.at(-1)];
    span = Math.min(span, last - first);
    this.from = clamp(from, first, last - span);
    this.to = this.from + span;
    Object.assign(this.canvas.dataset, { from: this.from, to: this.to });
    this.canvas.repaint();
  }

  get span() {
    return this.to - this.from;
  }

  showAll() {
    this.show(-Infinity, Infinity);
  }

  showStepOf(index) {
    const inStep = this.rows.map((row) => row.step === this.rows[index].step);
    const [from, to] = [inStep.indexOf(true), inStep.lastIndexOf(true) + 1].map((i) => this.edges[i]);
    if (to > from) this.show(from, to - from);
    this.choose(index);
  }

  /** `around` stays where it is on the screen. */
  zoom(factor, around = clamp(this.edges[this.chosen], this.from, this.to)) {
    const rowsShown = rowAt(this.edges, this.to) - rowAt(this.edges, this.from);
    const isClosest = rowsShown < FEWEST_ROWS || (this.byTime && this.span < 1e-5);
    if (factor > 1 && isClosest) return;
    this.show(around - (around - this.from) / factor, this.span / factor);
  }

  pan(share) {
    this.show(this.from + share * this.span, this.span);
  }

  choose(index) {
    this.chosen = clamp(index, 0, this.rows.length - 1);
    const row = this.rows[this.chosen];
    const [start, end] = this.edges.slice(this.chosen, this.chosen + 2);
    if (end < this.from || start > this.to) this.show(start - this.span / 2, this.span);
    fill(this.panel, momentPanel(this.device.timeline, row));
    this.announcer.textContent = `Chosen: ${whenText(row)}, ${sizeText(row.allocated)}.`;
    this.canvas.repaint();
  }

  /** Moves the chosen moment by a hundredth of what is shown, and at least a row. */
  nudge(direction) {
    const target = rowAt(this.edges, this.edges[this.chosen] + (direction * this.span) / 100);
    this.choose(target === this.chosen ? target + direction : target);
  }

  keys() {
    const actions = {
      ArrowLeft: () => this.nudge(-1),
      ArrowRight: () => this.nudge(1),
      "Shift+ArrowLeft": () => this.pan(-0.2),
      "Shift+ArrowRight": () => this.pan(0.2),
      Home: () => this.choose(0),
      End: () => this.choose(Infinity),
      "+": () => this.zoom(ZOOM_STEP),
      "=": () => this.zoom(ZOOM_STEP),
      "-": () => this.zoom(1 / ZOOM_STEP),
      0: () => this.showAll(),
      p: () => this.choose(this.peak),
    };
    return { onkeydown: onKeys(actions) };
  }

  pointerHandlers() {
    const shareAt = (event) => clamp((event.offsetX - PLOT.left) / this.pixels.length, 0, 1);
    const pixelAt = (event) => this.pixels[Math.round(shareAt(event) * (this.pixels.length - 1))];
    let drag = null;
    return {
      onpointerdown: (event) => {
        drag = { x: event.offsetX, from: this.from, moved: false };
        this.canvas.setPointerCapture(event.pointerId);
      },
      onpointermove: (event) => {
        if (!drag) return showTooltip(event, rowTooltip(pixelAt(event)));
        drag.moved ||= Math.abs(event.offsetX - drag.x) > 3;
        hideTooltip(event);
        const shift = ((drag.x - event.offsetX) / this.pixels.length) * this.span;
        if (drag.moved) this.show(drag.from + shift, this.span);
      },
      onpointerup: (event) => {
        if (drag && !drag.moved) this.choose(pixelAt(event).index);
        drag = null;
      },
      onpointercancel: () => (drag = null),
      onpointerleave: hideTooltip,
      ondblclick: (event) => this.showStepOf(pixelAt(event).index),
      // Until the chart is clicked, the wheel goes on scrolling the page.
      onwheel: (event) => {
        if (!event.ctrlKey && document.activeElement !== this.canvas) return;
        event.preventDefault();
        const notches = clamp(event.deltaMode ? event.deltaY : event.deltaY / 100, -1, 1);
        if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) this.pan(event.deltaX / 1000);
        else this.zoom(ZOOM_STEP ** -notches, this.from + shareAt(event) * this.span);
      },
    };
  }
}

function timelineSection(device) {
  const { rows } = device.timeline;
  if (!rows.length) return null;
  const chart = new Timeline(device);
  const button = (text, onclick, label) => element("button", { onclick, "aria-label": label }, text);
  const axes = [["Events", false], ["Time", true]];
  const heights = [["Used", false], ["Whole GPU", true]];
  const controls = [
    rows.at(-1).seconds > rows[0].seconds && choice("Axis", axes, false, (to) => chart.setAxis(to)),
    device.total && choice("Height", heights, chart.wholeGpu, (to) => chart.setWholeGpu(to)),
    element("span.choice", null, [
      button("Run", () => chart.showAll(), "Show the whole run"),
      button("Peak step", () => chart.showStepOf(chart.peak)),
      button("+", () => chart.zoom(ZOOM_STEP), "Zoom in"),
      button("−", () => chart.zoom(1 / ZOOM_STEP), "Zoom out"),
    ]),
  ];
  const legend = [
    stacked(names.buckets.map((name) => device.highest[name])).map(([name]) => keyed(name)),
    keyed("cached"),
    element("span", null, element("span.swatch.rule"), "reserved"),
    device.theory_source && element("span", null, element("span.swatch.rule.dotted"), "theory"),
    rows.some((row) => row.asleep) && element("span", null, element("span.swatch.veil"), "asleep"),
    device.total && element("span", null, element("span.swatch.rule.dashed"), "GPU total"),
  ];
  const isThinned = rows.length < (device.timeline.end - rows[0].event) / 2;
  return section(
    "timeline",
    "Timeline",
    controls,
    chart.canvas,
    element("div.row.legend", null, legend),
    hint(
      "Click to choose a moment, then scroll to zoom and drag to pan. Keys: ← → choose, + − zoom, ",
      "Shift ← → pan, 0 whole run, P peak. ",
      isThinned && "Each point is the fullest of its events.",
      chart.announcer,
    ),
    chart.panel,
  );
}
