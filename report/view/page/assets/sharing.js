// The processes of one GPU, stacked over time.

const SHARER_PAINTS = ["parameter", "activation", "optimizer", "gradient", "input", "output"];
const sharerPaint = (position) => SHARER_PAINTS[position % SHARER_PAINTS.length];

function paintSharers(context, width, height, { processes, times_ns: times, total, peak }) {
  const top = Math.max(total, peak, 1);
  const plot = { width: width - PLOT.left, y: (bytes) => height - 10 - ((height - 20) * bytes) / top };
  context.translate(PLOT.left, 0);
  paintScale(context, plot, top);
  const edge = (column) => Math.round((plot.width * column) / times.length);
  times.forEach((_, column) => {
    let level = 0;
    const stack = (bytes, paint, alpha) => {
      Object.assign(context, { fillStyle: themeColour(paint), globalAlpha: alpha });
      const y = plot.y(level + bytes);
      context.fillRect(edge(column), y, edge(column + 1) - edge(column), plot.y(level) - y);
      level += bytes;
    };
    processes.forEach(({ tensors, outside, cache }, position) => {
      stack(tensors[column] + outside[column], sharerPaint(position), 1);
      stack(cache[column], sharerPaint(position), 0.35);
    });
  });
  context.globalAlpha = 1;
}

function sharingChart() {
  const timeline = report.job.shared_gpus.find((gpu) => gpu.timeline)?.timeline;
  if (!timeline) return null;
  const label = "The processes of one GPU, stacked over time";
  const attributes = { id: "sharing", role: "img", "aria-label": label, style: "width: 100%; height: 220px" };
  const seconds = (timeline.times_ns.at(-1) / 1e9).toFixed(1);
  return titled(
    "The shared GPU over time",
    chartCanvas(attributes, (context, width, height) => paintSharers(context, width, height, timeline)),
    hint(
      timeline.processes.map(({ trace, command }, position) => [
        keyed(sharerPaint(position), `${baseName(trace)}: ${command}`),
        " ",
      ]),
      `${seconds} s. The pale part of each is its cache.`,
    ),
  );
}
