// The map of segments and blocks. Reserved memory runs like text, from left to right in lines.

const MAP_LINES = 12;
const MAP_LINE_GAP = 4;
const SEGMENT_GAP = 3;

const PARTS = {
  live: ["other", "live tensors"],
  rounding: ["other", "rounding"],
  pending_frees: ["pending", "freed, and waiting for another stream"],
  graph_pools: ["cached", "free in a graph's pool"],
  other_streams: ["cached", "free on another stream"],
  free_segments: ["cached", "free, and can be released"],
  pinned: ["pinned", "free, and pinned by a live block"],
};

const paintOf = (piece) => (piece.part === "live" ? piece.bucket : PARTS[piece.part][0]);
const isSameLine = (a, b) => a.file === b.file && a.line === b.line;

function pieceText(piece) {
  const { segment, part, count } = piece;
  const what = part === "live" ? piece.bucket : PARTS[part][1];
  const block = [piece.shape, piece.step && `from step ${countText(piece.step)}`].filter(Boolean);
  const kind = segment.expandable ? "an expandable segment" : "a segment";
  const owner = part === "live" || part === "pending_frees" ? "Allocated at " : "Pinned by ";
  return [
    element(
      "p",
      null,
      keyed(paintOf(piece), element("b", null, `${sizeText(piece.bytes)} ${what}`)),
      count > 1 && ` (${plural(count, "block")}; the largest is named)`,
      ` in ${kind} of ${sizeText(segment.bytes)}, on stream ${segment.stream}`,
    ),
    piece.heldBytes &&
      element("p", null, owner, place(piece.at), ` · ${[sizeText(piece.heldBytes), ...block].join(", ")}`),
  ];
}

class SegmentMap {
  constructor() {
    this.readout = element("div.readout", { "aria-live": "polite" });
    const actions = {
      ArrowLeft: () => this.move(-1),
      ArrowRight: () => this.move(1),
      "Shift+ArrowLeft": () => this.move(-1, "pinned"),
      "Shift+ArrowRight": () => this.move(1, "pinned"),
    };
    const handlers = {
      "aria-label": "Segments, and the blocks in them",
      onkeydown: onKeys(actions),
      onclick: (event) => this.choose(this.pieceAt(event)),
      onpointerleave: hideTooltip,
      onpointermove: (event) => {
        const piece = this.pieceAt(event);
        showTooltip(event, piece && pieceText(piece));
      },
    };
    this.canvas = chartCanvas(handlers, (...surface) => this.paint(...surface));
  }

  /** Starts at the largest gap that a block pins. */
  show(map) {
    this.map = map;
    const pinned = map.pieces.filter((piece) => piece.part === "pinned");
    this.choose(pinned.sort((a, b) => b.bytes - a.bytes)[0] ?? map.pieces[0]);
  }

  choose(piece) {
    if (!piece) return;
    this.chosen = piece;
    fill(this.readout, pieceText(piece));
    this.canvas.repaint();
  }

  move(direction, part) {
    const { pieces } = this.map;
    let i = pieces.indexOf(this.chosen) + direction;
    while (part && pieces[i] && pieces[i].part !== part) i += direction;
    this.choose(pieces[i]);
  }

  highlight(line) {
    this.highlighted = line;
    this.canvas.repaint();
  }

  pieceAt({ offsetX, offsetY }) {
    const { clientWidth: width, clientHeight: height } = this.canvas;
    const along = Math.floor((offsetY / height) * MAP_LINES) * width + offsetX;
    return this.map.pieces.find((piece) => piece.start - 0.5 <= along && along < piece.end + 0.5);
  }

  /** Gives each piece its `start` and `end` along the lines, laid end to end. */
  layOut(length) {
    const { segments } = this.map;
    const gap = Math.min(SEGMENT_GAP, length / 4 / segments.length);
    const scale = (length - gap * segments.length) / sum(segments.map((each) => each.bytes));
    let along = 0;
    for (const segment of segments) {
      for (const piece of segment.pieces) {
        piece.start = along;
        piece.end = along += piece.bytes * scale;
      }
      along += gap;
    }
  }

  paint(context, width, height) {
    const pitch = height / MAP_LINES;
    // However small, a block that pins a segment must show.
    const boxes = ({ start, end }) => {
      const found = [];
      for (let line = Math.floor(start / width); line * width < end; line++) {
        const left = Math.max(start - line * width, 0);
        const right = Math.min(end - line * width, width);
        found.push([left, line * pitch + 2, Math.max(right - left, 1), pitch - MAP_LINE_GAP]);
      }
      return found;
    };
    this.layOut(width * MAP_LINES);
    const styles = {};
    const isLive = (piece) => piece.part === "live";
    for (const piece of [...this.map.pieces].sort((a, b) => isLive(a) - isLive(b))) {
      const paint = paintOf(piece);
      context.fillStyle = styles[paint] ??= fillStyleOf(context, paint === "cached" ? "line" : paint);
      context.globalAlpha = !this.highlighted || isSameLine(piece.at, this.highlighted) ? 1 : 0.15;
      for (const box of boxes(piece)) context.fillRect(...box);
    }
    context.globalAlpha = 1;
    context.strokeStyle = themeColour("ink");
    context.lineWidth = 2;
    for (const box of this.chosen ? boxes(this.chosen) : []) context.strokeRect(...box);
  }
}

function accountTables(account, chart) {
  const parts = Object.entries(account.parts).map(([part, bytes]) => {
    const [paint, name] = PARTS[part];
    return bytes && { "data-part": part, cells: [name, size(bytes), bar([[paint, bytes]], account.reserved)] };
  });
  const lines = account.lines.pinned.map((site) => {
    const [on, off] = [() => chart.highlight(site), () => chart.highlight(null)];
    const cells = [place(site), countText(site.blocks), size(site.bytes)];
    return { cells, tabindex: 0, onpointerenter: on, onfocus: on, onpointerleave: off, onblur: off };
  });
  return [
    titled(
      ["In ", whenText(account), ": ", size(account.reserved), " reserved"],
      table(["Part.tight", "Size.number", ".wide"], parts),
    ),
    lines.length && titled("Pinned by", table(["Line.wide", "Blocks.number", "Pins.number"], lines)),
  ];
}

function segmentSection(device) {
  const { maps, bloat, out_of_memory: failed } = device;
  const moments = [
    ["At the failure", [maps.failure, failed?.failures.at(-1)?.account]],
    ["At peak reserved", [maps.peak, bloat?.at_peak]],
    ["After the last step", [maps.stepEnd, bloat?.at_step_end]],
  ].filter(([, [map]]) => map?.pieces.length);
  if (!moments.length) return null;
  const chart = new SegmentMap();
  const [legend, accounts, note] = [element("div.row.legend"), columns(), element("span")];
  const show = ([map, account]) => {
    chart.show(map);
    const labels = { cached: "free", pinned: "free, but pinned", pending: "pending free" };
    const paints = [...new Set(map.pieces.map(paintOf))];
    fill(legend, paints.map((paint) => keyed(paint === "cached" ? "line" : paint, labels[paint] ?? paint)));
    fill(accounts, accountTables(account, chart));
    const omitted = `The smallest ${plural(map.omittedSegments, "segment")} (${sizeText(map.omittedBytes)})`;
    fill(note, map.omittedSegments && `${omitted} are not drawn.`);
  };
  show(moments[0][1]);
  return section(
    "segments",
    "Segments",
    choice("Moment", moments, moments[0][1], show),
    chart.canvas,
    legend,
    hint(
      "Gaps part the allocator's segments, which run in the order of their addresses. ",
      "Keys: ← → next block, Shift ← → next pinned gap. ",
      note,
    ),
    chart.readout,
    accounts,
  );
}
