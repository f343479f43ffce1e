// Who holds the memory, by the program's own variables.

const MOST_HOLDERS = 50;

function holderNotes(holder) {
  const limit = `At ${countText(holder.bound)} entries`;
  return [
    2 * holder.graph_bytes > holder.bytes && badge("dim", "graph", "Most of it is saved in autograd graphs."),
    holder.will_reach > holder.bytes && badge("warning", `will reach ${sizeText(holder.will_reach)}`, limit),
  ];
}

function holderSection({ holders, census }) {
  if (!holders.length) return null;
  const rows = holders.slice(0, MOST_HOLDERS).map((holder) => [
    element("span.row", null, element("code", null, element("b", null, holder.path)), holderNotes(holder)),
    holder.type,
    holder.function && element("span", { title: holder.file }, `${baseName(holder.file ?? "")} ${holder.function}()`),
    size(holder.bytes),
    countText(holder.tensors),
    bar([["other", holder.bytes]], holders[0].bytes),
  ]);
  const budget = `The census stopped at its budget, after ${plural(census.objects, "object")}.`;
  const titles = ["Holder.tight", "Type.tight", "Local of.tight", "Size.number", "Tensors.number", ".wide"];
  return section(
    "holders",
    "Holders",
    census.partial && badge("warning", "partial", budget),
    table(titles, rows, "tall"),
    hint(`What referred to each tensor ${census.when}. A tensor that several refer to is counted once.`),
  );
}
