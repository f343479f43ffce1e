// The changes with which the job fits the target. That of a run that died is in its verdict.

function planOutcome(plan) {
  if (plan.unavailable) return `No plan for this run: ${plan.unavailable}.`;
  const how = plan.changes.length ? "With these changes" : "As it is";
  if (plan.fits)
    return [
      `${how}, the job peaks at `,
      size(plan.peak_allocated, "b"),
      " allocated. With its cache and what lies outside the allocator, it takes ",
      size(plan.total),
      " of ",
      size(plan.target),
      ".",
    ];
  const gpu = plan.smallest_gpu ? `the smallest known is ${plan.smallest_gpu}` : "more than any known";
  return [element("b.bad", null, "Nothing fits. "), `${how}, the job takes a GPU of `, size(plan.smallest_memory), `: ${gpu}.`];
}

function planSection({ plan, out_of_memory: failures }) {
  if (!plan || failures.fatal) return null;
  const rows = plan.changes.map((change, i) => ({
    "data-kind": change.kind,
    cells: [
      `${i ? "and " : ""}${change.title}`,
      size(change.peak_allocated),
      [element("code", null, change.change), element("div.dim", null, change.cost)],
    ],
  }));
  const titles = ["Change, cheapest first.tight", "Peak allocated.number", "How, and at what cost"];
  return section(
    "plan",
    `To fit ${plan.gpu ?? sizeText(plan.target)}`,
    plan.estimated && !plan.unavailable && badge("dim", "estimated"),
    element("p", null, planOutcome(plan)),
    rows.length > 0 && table(titles, [["as it is", size(plan.peak_before), ""], ...rows]),
    plan.caveat && hint(plan.caveat),
  );
}
