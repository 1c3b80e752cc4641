// Two or more cells side by side: their figures, then their engines row by row.

const timeOf = (layers) => sum(layers.map((layer) => layer.time_ms ?? 0));
const spreadOf = (numbers) => largest(numbers) - Math.min(...numbers);

function figuresTable(chosen, details) {
  const marks = (texts) => texts.map((text) => [" ", h("span.mark", null, text)]);
  const known = details.map(({ facts = [] }) => new Map(facts));
  const lines = [
    ["Target", chosen.map((cell) => cell.column.facts.join(", "))],
    ["Status", chosen.map((cell, side) => [statusWord(cell.status), " ", cell.cause, marks((details[side].caveats ?? []).map(([mark]) => mark))])],
    ["Relative L2", details.map(({ checks }) => new Map(checks?.[0].facts).get("Relative L2"))],
    ...["Latency", "Engine size", "Activation memory", "Options"].map((label) => [label, known.map((facts) => facts.get(label))]),
    ["Precisions", details.map(({ engine }) => engine && shareBar(engine))],
  ].filter(([, values]) => values.some(Boolean));
  const heads = ["", ...chosen.map((cell) => h("a", { href: `#${cell.id}` }, cell.label))];
  const body = lines.map(([label, values]) => tableRow([h("small", null, label), ...values.map((value) => value || "–")]));
  return h("div.scroll", null, table("table.list.even", heads, body));
}

function comparedLayer(layer, differences) {
  const aspect = (name, content) => (differences.includes(name) ? h("mark", null, content) : content);
  const time = layer.time_ms != null && duration(layer.time_ms);
  const joined = (parts) => parts.filter(Boolean).flatMap((part, index) => [index && " · ", part]);
  const formats = formatsOf(layer);
  if (layer.reformat) return h("div.layer", null, joined([aspect("reformat", kindWord("reformat")), formats, time]));
  const facts = [
    layer.precision ? aspect("precision", kindWord(layer.precision)) : unknown("precision"),
    formats ? aspect("format", formats) : unknown("format"),
    layer.device && (layer.device === "DLA" || differences.includes("device")) && aspect("device", layer.device),
    time,
  ];
  const chosen = ["kernel", "tactic"].map((name) => layer[name] && h("code", null, aspect(name, layer[name])));
  return h(
    "div.layer",
    null,
    h("p", null, joined(facts)),
    layer.computes && h("p", null, chosen.some(Boolean) ? joined(chosen) : unknown("tactic")),
    h("small", null, shorten(layer.name, 120)),
  );
}

function comparedRow({ nodes, sides, differences }) {
  const names = nodes.length ? some(nodes.map((node) => shorten(node, 120)), 6) : unknown("ONNX nodes");
  const side = (layers) => [
    layers.length ? layers.slice(0, 12).map((layer) => comparedLayer(layer, differences)) : h("small", null, "no layer"),
    layers.length > 12 && h("small.layer", null, `and ${plural(layers.length - 12, "more layer")}`),
    layers.length > 1 && timeOf(layers) && h("p.layer", null, h("b", null, `${duration(timeOf(layers))} in all`)),
  ];
  const told = differences.length && h("p", null, h("b", null, `≠ ${differences.join(", ")}`));
  return tableRow([[names, told], ...sides.map(side)]);
}

/** Each run of rows without a known difference becomes one item, unless that would leave nothing to see. */
function foldEqual(aligned) {
  if (!aligned.some((row) => row.differences.length)) return aligned;
  const items = [];
  for (const row of aligned) {
    if (row.differences.length) items.push(row);
    else if (Array.isArray(items.at(-1))) items.at(-1).push(row);
    else items.push([row]);
  }
  return items;
}

/** Such as "precision in 3, tactic in 12". */
const countAspects = (lists) =>
  ASPECTS.map((aspect) => [aspect, lists.filter((list) => list.includes(aspect)).length])
    .filter(([, number]) => number)
    .map(([aspect, number]) => `${aspect} in ${count(number)}`)
    .join(", ");

function layerComparison(chosen, engines) {
  const aligned = alignEngines(engines).map((row) => ({ ...row, differences: differencesIn(row), unknowns: unknownsIn(row) }));
  const heads = ["ONNX nodes", ...chosen.map((cell) => cell.label)];
  function draw(item) {
    if (!Array.isArray(item)) return comparedRow(item);
    const unknowns = distinct(item.flatMap((row) => row.unknowns));
    const label = unknowns.length
      ? `${plural(item.length, "row")} with no known difference (unknown in some: ${unknowns.join(", ")})`
      : plural(item.length, "equal row");
    return foldRow(label, item, comparedRow, heads.length);
  }
  const frame = h("div.scroll");
  function show(byTime) {
    const gap = (row) => spreadOf(row.sides.map(timeOf));
    const items = byTime ? aligned.toSorted((a, b) => gap(b) - gap(a)) : foldEqual(aligned);
    frame.replaceChildren(table("table.list.even", heads, someRows(items, draw, heads.length)));
  }
  show(false);

  const differing = aligned.filter((row) => row.differences.length);
  const unknowns = countAspects(aligned.map((row) => row.unknowns));
  const timed = engines.every((engine) => engine.basis === "time");
  const order = h("input", { type: "checkbox", change: ({ target }) => show(target.checked) });
  return [
    h(
      "p",
      null,
      h("b", null, `${count(differing.length)} of ${plural(aligned.length, "row")} ${differing.length === 1 ? "differs" : "differ"}`),
      differing.length ? `: ${countAspects(differing.map((row) => row.differences))}. ` : ". ",
      unknowns && h("span.hint", null, `Unknown: ${unknowns}.`),
    ),
    timed && h("label", null, order, " Largest difference in time first"),
    frame,
  ];
}

function comparisonView(chosen, details) {
  const present = chosen.filter((_, side) => details[side].engine);
  const missing = chosen.map((cell, side) => {
    const { engine, layersCommand } = details[side];
    if (engine) return null;
    if (layersCommand) return [hint(`This page has no room for the layers of ${cell.label}. This writes one that has:`), commandBox(layersCommand)];
    return hint(`The layers of ${cell.label} are unknown.`);
  });
  const engines = details.map(({ engine }) => engine).filter(Boolean);
  return [
    h("section", null, figuresTable(chosen, details)),
    section("Layers by ONNX node", missing, present.length > 1 && layerComparison(present, engines)),
  ];
}
