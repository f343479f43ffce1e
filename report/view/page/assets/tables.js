// The sections that are tables. Each returns nothing where it has nothing to show.

const bucketPairs = (buckets) => stacked(names.buckets.map((name) => buckets[name] ?? 0));

function theoryTable(device) {
  const { at_peak: atPeak, highest } = device;
  const theory = device.theory_source ? device.theory_at_peak : device.theory;
  const shown = names.buckets.filter((name) => highest[name] || theory[name]);
  shown.sort((a, b) => atPeak[b] - atPeak[a]);
  const whole = largest(shown.flatMap((name) => [atPeak[name], theory[name] ?? 0]));
  const rows = shown.map((name) => ({
    "data-bucket": name,
    cells: [
      keyed(name),
      size(atPeak[name]),
      size(theory[name]),
      name in theory ? difference(atPeak[name] - theory[name]) : size(null),
      size(highest[name]),
      bar([[name, atPeak[name]]], whole, theory[name]),
    ],
  }));
  const figures = ["At the peak", "Theory", "Difference", "Highest"].map((t) => `${t}.number`);
  return table(["Bucket.tight", ...figures, "Measured, and a tick at the theory.wide"], rows);
}

const theorySection = (device) =>
  section(
    "theory",
    "Measured and theory",
    null,
    theoryTable(device),
    device.theory_difference && element("p", null, device.theory_difference),
    hint(device.theory_note),
  );

function whatIfRow(prediction, asRun, whole) {
  const isAsRun = prediction === asRun;
  const verdicts = [
    prediction.recommended && badge("good", "recommended"),
    !prediction.fits && badge("bad", "runs out"),
    prediction.fits && !asRun.fits && badge("good", "the request fits"),
    prediction.estimated && badge("dim", "estimated"),
  ];
  return {
    "data-setting": isAsRun ? undefined : prediction.setting,
    class: prediction.recommended ? "chosen" : "",
    cells: [
      [isAsRun && "as run: ", element("code", null, prediction.setting || "the defaults")],
      size(prediction.peak_reserved),
      !isAsRun && difference(prediction.peak_reserved - asRun.peak_reserved),
      prediction.smallest_memory && size(prediction.smallest_memory),
      element("span.row", { style: "flex-wrap: nowrap" }, verdicts),
      bar([[prediction.recommended ? "optimizer" : "other", prediction.peak_reserved]], whole),
    ],
  };
}

function settingsTable({ replay, what_if: listed }) {
  if (!replay) return null;
  if (replay.unavailable) return hint(`The run cannot be replayed: ${replay.unavailable}`);
  const all = [replay.as_run, ...listed, ...replay.also_tried];
  const whole = largest(all.map((each) => each.peak_reserved));
  const smallest = all.some((each) => each.smallest_memory) ? "Smallest GPU" : "";
  const figures = ["Peak reserved.number", "Difference.number", `${smallest}.number`];
  return [
    table(
      ["Allocator setting, replayed.tight", ...figures, ".tight", ".wide"],
      all.map((prediction) => whatIfRow(prediction, replay.as_run, whole)),
    ),
    replay.paste && element("p", null, element("code.paste", null, replay.paste)),
    all.map((each) => each.caveat && hint(`${each.setting}: ${each.caveat}`)),
    replay.warning && hint(replay.warning),
    replay.why_estimated && hint(`These are estimates: ${replay.why_estimated}`),
  ];
}

function adviceTable({ advice = [] }) {
  const rows = advice
    .filter((remedy) => remedy.helps)
    .map((remedy) => [
      remedy.title,
      size(remedy.peak_allocated),
      difference(remedy.peak_allocated - remedy.step_peak),
      [element("code", null, remedy.change), element("div.dim", null, remedy.cost)],
    ]);
  const titles = ["Change to the script, estimated.tight", "Peak allocated.number"];
  const partial = advice[0]?.partial && hint("The step did not finish; the rest may need more.");
  return (
    rows.length &&
    element("div", { style: "margin-top: 12px" }, [
      table([...titles, "Difference.number", "How, and at what cost"], rows),
      partial,
    ])
  );
}

function withheldHints({ advice_withheld: withheld = [] }) {
  const titlesOf = (why) => withheld.filter((each) => each.why === why).map((each) => each.title);
  const reasons = [...new Set(withheld.map((each) => each.why))];
  return reasons.length && reasons.map((why) => hint(`No estimate, as ${why}: ${titlesOf(why).join("; ")}.`));
}

function whatIfSection(device) {
  const tables = [settingsTable(device), adviceTable(device), withheldHints(device)];
  return tables.some(Boolean) && section("what-if", "What if", null, tables);
}

function sizeClassSection({ size_classes: classes }) {
  const whole = largest(classes.map((each) => each.bytes));
  const rows = classes.map((each) => [
    each.name,
    countText(each.blocks),
    size(each.bytes),
    bar(bucketPairs(each.buckets), whole),
  ]);
  const present = names.buckets.filter((name) => classes.some((each) => each.buckets[name]));
  return section(
    "sizes",
    "Size classes",
    null,
    table(["Block size.tight", "Blocks.number", "At the peak.number", "By bucket.wide"], rows),
    element("div.row.legend", null, present.map((name) => keyed(name))),
  );
}

function wholeDeviceSection({ whole_device: whole }) {
  if (!whole) return null;
  const parts = [
    ...whole.owners.map((owner) => [owner.name, owner.bytes, owner.file && place(owner)]),
    ["context", whole.context],
    ["unattributed", whole.unattributed],
    ["other processes", whole.other_processes],
    ["the system", whole.system, "page cache, other processes"],
    ["free", whole.free],
  ];
  const figure = (bytes) => (bytes < 0 ? difference(bytes) : size(bytes));
  return section(
    "whole",
    "The whole GPU",
    whole.estimated && badge("dim", "estimated"),
    table(
      ["Holder.tight", `At the ${whole.moment}.number`, ".wide"],
      parts.map(([name, bytes, at]) => bytes && [name, figure(bytes), at]),
    ),
  );
}

function cellSection({ cells, cells_estimated: isEstimated }) {
  if (!cells?.length) return null;
  const whole = largest(cells.map((cell) => cell.still_allocated));
  const rows = cells.map((cell) => [
    cell.execution ? `In [${cell.execution}]` : baseName(cell.file),
    size(cell.left_allocated),
    size(cell.still_allocated),
    bar(bucketPairs(cell.buckets), whole),
    cell.line && element("code", null, `line ${cell.line} `, element("span.dim", null, cell.source)),
  ]);
  const titles = ["Cell.tight", "Left allocated.number", "Still held.number", ".tight"];
  const doubt = "Where the last cell ends and the kernel's shutdown begins is estimated.";
  return section(
    "cells",
    "Notebook cells",
    isEstimated && badge("dim", "estimated", doubt),
    table([...titles, "Most from.wide"], rows, "tall"),
  );
}

function textSection(device) {
  const summary = element("summary", null, element("h2", null, "The report as text"));
  const text = element("pre", { tabindex: 0 }, device.text);
  return element("section", { id: "text" }, element("details", null, summary, text));
}
