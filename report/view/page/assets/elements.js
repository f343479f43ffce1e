// Building blocks. The user's text enters the page only through `element`, as text nodes and
// attribute values, and never as markup.

/** `tag` may carry classes, as in "td.number". Children may be nested, and falsy ones are dropped. */
function element(tag, attributes, ...children) {
  const [name, ...classes] = tag.split(".");
  const node = document.createElement(name);
  node.classList.add(...classes.filter(Boolean));
  for (const [key, value] of Object.entries(attributes ?? {})) {
    if (key.startsWith("on")) node.addEventListener(key.slice(2), value);
    else if (value !== undefined) node.setAttribute(key, value);
  }
  return fill(node, children);
}

function fill(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter(Boolean));
  return node;
}

const clamp = (value, low, high) => Math.max(low, Math.min(high, value));
const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
const largest = (numbers) => numbers.reduce((most, number) => Math.max(most, number), 0);
const countText = (count) => String(count).replace(/\B(?=(\d{3})+$)/g, ",");
const plural = (count, noun) => `${countText(count)} ${noun}${count === 1 ? "" : "s"}`;
const percentText = (part, whole) => `${(whole ? (100 * part) / whole : 0).toFixed(1)}%`;
const whenText = ({ step, phase }) => (step ? `step ${countText(step)}, ${phase}` : phase);
const baseName = (path) => path.split(/[/\\]/).pop();
const lineText = (at) => (at.line ? `${baseName(at.file)}:${at.line}` : at.function || "(no stack)");

function sizeText(bytes) {
  if (bytes >= 2 ** 30) return `${(bytes / 2 ** 30).toFixed(2)} GiB`;
  if (bytes >= 2 ** 20 / 10) return `${(bytes / 2 ** 20).toFixed(1)} MiB`;
  return bytes >= 1024 ? `${(bytes / 1024).toFixed(1)} KiB` : `${bytes} B`;
}

function size(bytes, tag = "span") {
  if (bytes === null || bytes === undefined) return element(`${tag}.dim`, null, "–");
  const exact = { "data-bytes": bytes, title: `${countText(bytes)} bytes` };
  return element(tag, exact, sizeText(bytes));
}

function difference(bytes) {
  const sign = bytes > 0 ? "+" : "−";
  return element("span", { "data-bytes": bytes }, bytes ? sign + sizeText(Math.abs(bytes)) : "0");
}

const badge = (tone, text, title) => element(`span.badge.${tone}`, { title }, text);
const hint = (...children) => element("p.hint", null, children);

/** A line of the program: `at` has the JSON report's file, line, function and source. */
function place(at) {
  const source = at.source && (at.source_is_newer ? `(edited?) ${at.source}` : at.source);
  return element(
    "span.place",
    { title: `${at.file}:${at.line} in ${at.function}\n${source}` },
    element("b", null, lineText(at)),
    " ",
    element("code.dim", null, source || (at.line ? `in ${at.function}` : "")),
  );
}

/** The user's line, and the library's line below it where there is one. */
function placeWithInner(at) {
  if (!at.inner?.file) return place(at);
  const outer = element("b", { title: `${at.file}:${at.line}\n${at.source}` }, lineText(at));
  return element("span.place", null, outer, element("span.dim", null, " › "), place(at.inner));
}

const HATCHING = {
  temporary: "rising",
  communication: "falling",
  workspace: "level",
  pinned: "falling",
  pending: "level",
};

/** A box in the colour and hatching of a bucket, or of a kind of free memory. */
function painted(tag, paint, style = "") {
  const colour = `background-color: var(--${paint}); ${style}`;
  return element(`${tag}.${HATCHING[paint] ?? ""}.${paint}`, { style: colour });
}

const keyed = (paint, label = paint) =>
  element("span.key", null, painted("span.swatch", paint), label);

/** `parts` are [paint, bytes] pairs, on a scale of `whole`. A tick marks a figure to compare with. */
function bar(parts, whole, tick) {
  const share = (bytes) => `${whole ? (100 * bytes) / whole : 0}%`;
  return element(
    "div.bar",
    { "aria-hidden": true },
    parts.map(([paint, bytes]) => bytes && painted("span", paint, `width: ${share(bytes)}`)),
    tick && element("span.tick", { style: `left: calc(${share(tick)} - 2px)` }),
  );
}

/** A column is "Title" or "Title.class". A row is its cells, or { cells, ...attributes }. */
function table(columns, rows, classes = "") {
  const split = columns.map((column) => column.split("."));
  const head = split.map(([title, kind = ""]) => element(`th.${kind}`, { scope: "col" }, title));
  const body = rows.filter(Boolean).map((row) => {
    const { cells, ...attributes } = Array.isArray(row) ? { cells: row } : row;
    const line = cells.map((cell, i) => element(`td.${split[i][1] ?? ""}`, null, cell));
    return element("tr", attributes, line);
  });
  const whole = element(
    "table",
    null,
    element("thead", null, element("tr", null, head)),
    fill(element("tbody"), body),
  );
  return element(`div.scroll.${classes}`, null, whole);
}

/** Buttons of which one is pressed. `options` are [label, value] pairs. */
function choice(label, options, chosen, onChoose) {
  const buttons = options.map(([text, value]) => {
    const onclick = (event) => {
      for (const each of buttons) each.setAttribute("aria-pressed", each === event.currentTarget);
      onChoose(value);
    };
    return element("button", { "aria-pressed": value === chosen, onclick }, text);
  });
  return element("span.choice", { role: "group", "aria-label": label }, buttons);
}

function section(id, title, controls, ...children) {
  const heading = element(
    "div.row",
    null,
    element("h2", null, title),
    controls && element("div.row.push", null, controls),
  );
  return element("section", { id, "aria-label": title }, heading, children);
}

const columns = (...children) => element("div.columns", null, children);
const titled = (title, ...children) => element("div", null, element("h3", null, title), children);

function showTooltip(pointer, content) {
  const tooltip = fill(document.getElementById("tooltip"), content);
  tooltip.hidden = !content;
  tooltip.style.left = "0";
  const beside = (at, extent, room) => (at + 14 + extent < room ? at + 14 : at - 14 - extent);
  tooltip.style.left = `${Math.max(0, beside(pointer.clientX, tooltip.offsetWidth, innerWidth))}px`;
  tooltip.style.top = `${Math.max(0, beside(pointer.clientY, tooltip.offsetHeight, innerHeight))}px`;
}

const hideTooltip = (pointer) => showTooltip(pointer, null);

/** A keydown handler from a table of keys. "Shift+" may stand before an arrow's name. */
function onKeys(actions) {
  return (event) => {
    const action = (event.shiftKey && actions[`Shift+${event.key}`]) || actions[event.key];
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action();
  };
}
