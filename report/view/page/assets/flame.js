// The flame graph of the peak. It hangs from the root, so the user's own frames come first.

const FRAME_HEIGHT = 23;
const NARROWEST_SHARE = 0.002;
/** As enum frame_level. */
const LEVELS = { user: 0, model: 1, python: 2, native: 3 };

function flameNode(parent, frame) {
  const buckets = names.buckets.map(() => 0);
  return { parent, frame, buckets, bytes: 0, blocks: 0, children: new Map() };
}

/** The frames of a leaf to show, the outermost first. A stack with none of them keeps its own. */
function framesOf(leaf, deepest) {
  const all = [];
  for (let frame = leaf.frame; frame; frame = frame.parent) all.unshift(frame);
  // A library's closures are mostly its decorators' wrappers, which say nothing of the model.
  const levelOf = ({ level, function: name }) =>
    level === LEVELS.model && name.includes("<locals>") ? LEVELS.python : level;
  const shown = all.filter((frame) => levelOf(frame) <= deepest);
  if (leaf.operator && deepest < LEVELS.native)
    shown.push({ function: leaf.operator, file: "", line: 0, level: LEVELS.native });
  return shown.length ? shown : all;
}

function flameTree(leaves, deepest) {
  const root = flameNode(null, { function: "Live at the peak", file: "", line: 0 });
  for (const leaf of leaves) {
    let node = root;
    for (const frame of framesOf(leaf, deepest)) {
      const key = `${frame.line}\0${frame.function}\0${frame.file}`;
      if (!node.children.has(key)) node.children.set(key, flameNode(node, frame));
      node = node.children.get(key);
    }
    for (; node; node = node.parent) {
      node.bytes += leaf.bytes;
      node.blocks += leaf.blocks;
      node.buckets[leaf.bucket] += leaf.bytes;
    }
  }
  return root;
}

const isOwn = (node) => node.frame.level === LEVELS.user;
const childrenOf = (node) =>
  [...node.children.values()].sort((a, b) => isOwn(b) - isOwn(a) || b.bytes - a.bytes);
const frameText = (frame) =>
  frame.line ? `${frame.function} ${lineText(frame)}` : frame.function || baseName(frame.file);

class Flame {
  constructor(leaves) {
    this.leaves = leaves;
    this.query = "";
    this.box = element("div.flame", { role: "group", "aria-label": "Frames", ...this.keys() });
    this.readout = element("p.readout");
    this.found = element("span.dim", { id: "found", "aria-live": "polite" });
    this.setDepth(LEVELS.model);
  }

  setDepth(deepest) {
    this.root = flameTree(this.leaves, deepest);
    this.zoomed = this.root;
    this.search(this.query);
  }

  matches({ frame }) {
    return `${frameText(frame)} ${frame.file}`.toLowerCase().includes(this.query);
  }

  /** Bytes under matching frames, each counted once. */
  matchedBytes(node) {
    if (node !== this.root && this.matches(node)) return node.bytes;
    return sum([...node.children.values()].map((child) => this.matchedBytes(child)));
  }

  search(query) {
    this.query = query.trim().toLowerCase();
    const bytes = this.query && this.matchedBytes(this.root);
    fill(this.found, this.query && [size(bytes), ` (${percentText(bytes, this.root.bytes)})`]);
    this.draw();
  }

  describe(node) {
    const { frame } = node;
    return [
      element("b", null, frame.function),
      element("span.dim", null, frame.line ? ` ${frame.file}:${frame.line}` : ` ${frame.file}`),
      element("br"),
      `${sizeText(node.bytes)} in ${plural(node.blocks, "block")}, `,
      `${percentText(node.bytes, this.root.bytes)} of the peak`,
      stacked(node.buckets).map(([name, bytes]) => [" · ", keyed(name, `${name} ${sizeText(bytes)}`)]),
    ];
  }

  addButton(node, depth, left, width, classes = "") {
    const bucket = names.buckets[node.buckets.indexOf(largest(node.buckets))];
    const found = this.query && (node !== this.root && this.matches(node) ? "match" : "miss");
    const place = `left: ${100 * left}%; width: ${100 * width}%; top: ${depth * FRAME_HEIGHT}px`;
    node.button = element(
      `button.frame.${isOwn(node) ? "own" : ""}.${found}.${classes}`,
      {
        style: `${place}; --shade: var(--${bucket})`,
        tabindex: -1,
        "data-bytes": node.bytes,
        onclick: () => this.zoomTo(node),
        onfocus: () => this.select(node),
        onpointermove: (event) => showTooltip(event, this.describe(node)),
        onpointerleave: hideTooltip,
      },
      `${frameText(node.frame)} · ${sizeText(node.bytes)}`,
    );
    (this.levels[depth] ??= []).push(node);
    node.depth = depth;
  }

  addSubtree(node, depth, left) {
    const width = node.bytes / (this.zoomed.bytes || 1);
    if (width < NARROWEST_SHARE && node !== this.zoomed) return;
    this.addButton(node, depth, left, width, node === this.root ? "caller" : "");
    for (const child of childrenOf(node)) {
      this.addSubtree(child, depth + 1, left);
      left += child.bytes / this.zoomed.bytes;
    }
  }

  draw() {
    const callers = [];
    for (let node = this.zoomed.parent; node; node = node.parent) callers.unshift(node);
    this.levels = [];
    callers.forEach((node, depth) => this.addButton(node, depth, 0, 1, "caller"));
    this.addSubtree(this.zoomed, callers.length, 0);
    fill(this.box, this.levels.flat().map((node) => node.button));
    this.box.style.height = `${this.levels.length * FRAME_HEIGHT}px`;
    this.select(this.zoomed);
  }

  zoomTo(node) {
    this.zoomed = node;
    this.draw();
    node.button.focus({ preventScroll: true });
  }

  /** One frame at a time is a stop for the Tab key. */
  select(node) {
    this.selected?.button.setAttribute("tabindex", -1);
    this.selected = node;
    node.button.setAttribute("tabindex", 0);
    fill(this.readout, this.describe(node));
  }

  keys() {
    const beside = (offset) => {
      const level = this.levels[this.selected.depth];
      return level[level.indexOf(this.selected) + offset];
    };
    const below = () =>
      this.levels[this.selected.depth + 1]?.find((node) => node.parent === this.selected);
    const actions = {
      ArrowLeft: () => beside(-1)?.button.focus(),
      ArrowRight: () => beside(1)?.button.focus(),
      ArrowUp: () => this.selected.parent?.button.focus(),
      ArrowDown: () => below()?.button.focus(),
      Escape: () => this.zoomTo(this.root),
    };
    return { onkeydown: onKeys(actions) };
  }
}

function flameSection(device) {
  if (!device.flame.length) return null;
  const flame = new Flame(device.flame);
  const depths = [
    ["Your code", LEVELS.user],
    ["Models too", LEVELS.model],
    ["All Python", LEVELS.python],
    ["Native too", LEVELS.native],
  ];
  const search = element("input", {
    type: "search",
    placeholder: "Search frames",
    "aria-label": "Search frames",
    oninput: () => flame.search(search.value),
  });
  return section(
    "flame",
    "Flame graph",
    [flame.found, search, choice("Frames", depths, LEVELS.model, (to) => flame.setDepth(to))],
    flame.box,
    flame.readout,
    hint(
      "Your own frames are bold, and a frame has the colour of its largest bucket. ",
      "Click or Enter zooms in, arrows move, Escape goes back.",
    ),
  );
}
