// The top of the page: the run, its peaks, the findings and the job's ranks.

// A badge's look and label, and the sentence that explains it.
function incompleteness() {
  if (report.gave_up)
    return ["bad", "Tracer gave up", "The program went on untraced, so its true peak is unknown."];
  if (report.cut) return ["bad", "Cut short", "A file was cut short or damaged. This is as far as it goes."];
  if (report.running) return ["warning", "Running", "The job has not ended. This is its run so far."];
  return ["bad", "Cut short", "A process did not exit in order: it was killed, or is still running."];
}

function doubtLine({ file, line, what }) {
  const where = file ? `${file.split("/").pop()}:${line}` : "native code";
  return element("p.doubt", null, badge("warning", "Doubt"), " ", element("code", { title: file }, where), `: ${what}`);
}

function runHeader(themeButton) {
  const { run } = report;
  const title = run.command ?? run.path;
  const simulated = "The allocator was real, the GPU was not.";
  const [look, label, why] = incompleteness();
  return [
    element(
      "div.row",
      null,
      element("h1", null, "vramtrace"),
      element("code.command.dim", { title }, title),
      run.rank !== null && badge("dim", `rank ${run.rank}`),
      report.simulated && badge("warning", `Simulated ${run.simulated_gpu ?? "GPU"}`, simulated),
      !report.complete && badge(look, label, why),
      run.exit_status && badge("bad", `Exit status ${run.exit_status}`),
      themeButton,
    ),
    !report.complete && hint(why),
    report.leftovers && !report.job && hint(`Left over from an earlier job: ${report.leftovers.join(", ")}`),
    report.doubts.map(doubtLine),
    run.notes.map((note) => hint(note)),
  ];
}

function runFooter() {
  const { run } = report;
  const facts = [
    ["vramtrace", page.version],
    ["from", run.path],
    ["on", run.host],
    ["Python", run.python],
    ["PyTorch", run.torch],
    ["driver", run.driver],
  ];
  return facts
    .filter(([, value]) => value)
    .map((fact) => fact.join(" "))
    .join(" · ");
}

function peakTiles(device) {
  const tile = (id, label, figure, note) =>
    element("div.tile.dim", { id }, label, element("div", { style: "color: var(--ink)" }, figure), note);
  const cached = device.bloat?.at_peak?.cached;
  const share = device.total && `${percentText(device.peak_reserved, device.total)} reserved`;
  return element(
    "div.tiles",
    null,
    tile("peak-allocated", "Peak allocated", size(device.peak_allocated, "b"), [
      `in ${whenText(device.peak)}`,
      device.peak_is_warm_up && " (warm-up)",
    ]),
    tile("peak-reserved", "Peak reserved", size(device.peak_reserved, "b"), [
      device.pool
        ? `${sizeText(device.pool.unused)} of the pool unused`
        : cached !== undefined && `${sizeText(cached)} of it cached`,
    ]),
    tile("total", `GPU ${device.index} ${device.name}`, size(device.total, "b"), share),
    device.kv_cache &&
      tile("kv-cache", "KV cache", size(device.kv_cache.bytes, "b"), [
        device.kv_cache.tokens &&
          `${plural(device.kv_cache.tokens, "token")}, ${sizeText(device.kv_cache.bytes_per_token)} each`,
      ]),
    tile("steps", "Steps", element("b", null, countText(device.steps)), [
      plural(device.allocations, "allocation"),
      device.missing_allocations && `, ${countText(device.missing_allocations)} in a gap`,
    ]),
  );
}

/** A sentence in which backquotes mark code. */
const prose = (text) =>
  text.split(/`([^`]+)`/).map((part, i) => (i % 2 ? element("code", null, part) : part));

function findingCard(finding) {
  const advice = finding.paste ? finding.advice.slice(0, -finding.paste.length) : finding.advice;
  return element(
    `article.finding.${finding.kind === "oom" ? "fatal" : ""}`,
    { "data-kind": finding.kind },
    element(
      "p",
      null,
      element("b", null, finding.kind, " · ", size(finding.bytes)),
      finding.estimated && [" ", badge("dim", "estimated")],
      " · ",
      prose(finding.summary),
    ),
    finding.holder_function &&
      element("p", null, element("span.dim", null, `held in ${finding.holder_function}() `), element("code", null, finding.holder)),
    finding.file && element("p", null, place(finding)),
    finding.inner && element("p", null, element("span.dim", null, "via "), place(finding.inner)),
    advice && element("p", null, element("b.good", null, "Fix "), prose(advice)),
    finding.paste && element("p", null, element("code.paste", null, finding.paste)),
  );
}

function failureSection(device) {
  const finding = device.findings.find((each) => each.kind === "oom");
  if (!device.out_of_memory.fatal || !finding) return null;
  const card = element(
    "article.finding.fatal",
    { "data-kind": "oom" },
    element("p", null, element("b", null, "A request for ", size(finding.bytes), " failed")),
    element("pre", { tabindex: 0 }, device.postMortem),
  );
  return section("failure", "Out of memory", null, card);
}

function findingsSection(device) {
  const findings = device.findings.filter((each) => each.kind !== "oom" || !device.out_of_memory.fatal);
  if (device.out_of_memory.fatal && !findings.length) return null;
  return section(
    "findings",
    "Findings",
    null,
    findings.map(findingCard),
    !findings.length && element("p.dim", null, "No known fault shows on this GPU."),
    !device.out_of_memory.fatal && device.postMortem && element("pre", { tabindex: 0 }, device.postMortem),
  );
}

function jobSection() {
  const members = readMembers();
  const whole = largest(members.map((member) => member.reserved));
  const rows = members.map((member) => ({
    class: member.isWorst ? "chosen" : "",
    cells: [
      member.name,
      member.host,
      size(member.allocated),
      size(member.reserved),
      countText(member.steps),
      element(["ok", "running"].includes(member.ending) ? "span" : "b.bad", null, member.ending.replaceAll("_", " ")),
      bar([...stacked(member.buckets), ["cached", member.reserved - member.allocated]], whole),
    ],
  }));
  const sentence = ([indent, label, text]) =>
    element("p", { style: `margin-left: ${indent}ch` }, label && element("b", null, label), text);
  const sentences = [
    page.remarks.map(sentence),
    page.findings.length > 0 && sentence([0, "FINDINGS", " on all GPUs, the most bytes first"]),
    page.findings.map(sentence),
  ];
  const titles = ["Process.tight", "Host.tight", "Allocated.number", "Reserved.number"];
  return section(
    "job",
    "All GPUs",
    null,
    sentences,
    table([...titles, "Steps.number", "Ending.tight", "At its peak.wide"], rows, "tall"),
    sharingChart(),
    hint("The rest of this page is about the process in bold."),
  );
}
