// The models, and the peak as a tree of their modules.

// A branch starts open if it has a child with this part of the peak.
const OPEN_SHARE = 0.1;

function modelTable(models) {
  const marks = ["quantized", "sharded", "adapters", "checkpointing"];
  const rows = models.map((model) => [
    element("code", null, element("b", null, model.name)),
    model.class,
    countText(model.parameters),
    model.trained ? countText(model.trained) : "frozen",
    size(model.bytes),
    element("span.row", null, marks.map((mark) => model[mark] && badge("dim", mark))),
  ]);
  const figures = ["Parameters", "Trainable", "Weights here"].map((title) => `${title}.number`);
  return table(["Model.tight", "Class.tight", ...figures, ".wide"], rows);
}

/** Gives each row of the report's flat list its `children`, and returns the roots. */
function nestModules(rows) {
  const open = [{ children: [] }];
  for (const row of rows) {
    open.length = row.depth + 1;
    open.push({ ...row, children: [] });
    open[row.depth].children.push(open[row.depth + 1]);
  }
  return open[0].children;
}

function moduleBranch(node, peak) {
  const line = [
    element(
      "span.label",
      { title: node.name, style: `padding-left: ${node.depth * 14}px` },
      element("span.twist", { "aria-hidden": true }),
      element("code", null, node.label),
      node.repeats > 1 && element("b", null, ` ×${node.repeats}`),
      element("span.dim", null, ` ${node.class}`),
    ),
    size(node.bytes, "span.amount"),
    element("span.amount.dim", null, percentText(node.bytes, peak)),
    bar(bucketPairs(node.buckets), peak),
  ];
  const named = { "data-module": node.name };
  if (!node.children.length) return element("div.branch", named, line);
  const details = element("details", null, element("summary.branch", named, line));
  const grow = () => {
    if (details.children.length === 1) details.append(...node.children.map((child) => moduleBranch(child, peak)));
  };
  details.addEventListener("toggle", grow);
  if (node.children[0].bytes >= OPEN_SHARE * peak) {
    details.open = true;
    grow();
  }
  return details;
}

function moduleSection(device) {
  const { models, module_tree: rows, peak_allocated: peak } = device;
  if (!models.length && !rows.length) return null;
  const roots = nestModules(rows);
  const present = names.buckets.filter((name) => roots.some((root) => root.buckets[name]));
  const outside = peak - sum(roots.map((root) => root.bytes));
  const doubt = "Which weights of one size had gradients is estimated.";
  return section(
    "modules",
    "Models and modules",
    device.modules_estimated && badge("dim", "partly estimated", doubt),
    models.length && element("div.scroll.tall", null, modelTable(models)),
    element("div.tree", null, roots.map((root) => moduleBranch(root, peak))),
    element("div.row.legend", null, present.map((name) => keyed(name))),
    hint("At the peak. A row includes its children, and all the layers that a * stands for. ", size(outside), " is in no module."),
  );
}
