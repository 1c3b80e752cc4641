// An engine as a drawing: layers in ranks from top to bottom, joined by their tensors and coloured by precision.

const BOX = { width: 236, height: 38, lane: 4, gap: 14, pitch: 56 };
const GRAPH_PAGE = 250; // layers drawn at once

const kindOf = (layer) => (layer.reformat ? "reformat" : (layer.precision ?? "unknown"));

/** A node for each layer, with the nodes that feed it. Without tensor names, layers follow in order of execution. */
function connect(layers) {
  const writers = new Map();
  const nodes = layers.map((layer) => {
    const sources = new Map(layer.inputs.flatMap(({ name }) => writers.get(name) ?? []));
    const node = { layer, sources: [...sources].map(([from, dtype]) => ({ from, dtype })), width: BOX.width };
    // The parts of a concatenation all write one tensor.
    for (const { name, dtype } of layer.outputs) if (name) writers.set(name, [...(writers.get(name) ?? []), [node, dtype]]);
    return node;
  });
  const chained = !nodes.some((node) => node.sources.length);
  if (chained) nodes.slice(1).forEach((node, index) => node.sources.push({ from: nodes[index] }));
  return { nodes, chained };
}

/** The nodes of each rank. An edge that skips ranks gets a narrow lane in each, so that it passes beside the boxes. */
function rank(nodes) {
  for (const node of nodes) node.rank = largest(node.sources.map(({ from }) => from.rank + 1));
  // Constants, and layers fed from outside, sit just above their first reader and not all in the top rank.
  const firstReaders = new Map();
  for (const { sources, rank } of nodes) {
    for (const { from } of sources) firstReaders.set(from, Math.min(firstReaders.get(from) ?? rank, rank));
  }
  nodes.forEach((node, index) => {
    if (!node.sources.length) node.rank = (firstReaders.get(node) ?? (nodes[index - 1]?.rank ?? -1) + 2) - 1;
  });
  const ranks = [];
  const add = (node) => ((ranks[node.rank] ??= []).push(node), node);
  for (const node of nodes) {
    for (const source of add(node).sources) {
      while (source.from.rank < node.rank - 1) {
        const { from, dtype } = source;
        source.from = from.lane ??= add({ rank: from.rank + 1, sources: [{ from, dtype }], width: BOX.lane });
      }
    }
  }
  return ranks.filter(Boolean);
}

/** Each rank is ordered by where its sources are, and centred under them. */
function place(ranks) {
  const mean = (numbers) => sum(numbers) / (numbers.length || 1);
  ranks.forEach((nodes, level) => {
    for (const node of nodes) node.wish = mean(node.sources.map(({ from }) => from.x));
    nodes.sort((a, b) => a.wish - b.wish || b.width - a.width);
    nodes.forEach((node, index) => {
      const before = nodes[index - 1];
      node.x = before ? before.x + (before.width + node.width) / 2 + BOX.gap : 0;
      node.y = level * BOX.pitch;
    });
    const centre = mean(nodes.filter((node) => node.layer).map((node) => node.x));
    for (const node of nodes) node.x -= centre;
  });
  return ranks.flat();
}

function drawEdges({ x, y, sources, layer }) {
  return sources.map(({ from, dtype }) => {
    const top = from.y + BOX.height;
    const curve = `M${from.x} ${top}C${from.x} ${(top + y) / 2} ${x} ${(top + y) / 2} ${x} ${y}`;
    return svg("path", { "data-kind": dtype ?? "unknown", d: layer ? curve : `${curve}v${BOX.height}` });
  });
}

function drawBox({ x, y, layer }, slowest, flagged) {
  const { width, height } = BOX;
  const words = [kindOf(layer), layer.device === "DLA" && "DLA", layer.time_ms != null && duration(layer.time_ms)];
  const named = layer.nodes.some((node) => flagged.has(node));
  const facts = [layer.name, layer.kind, layer.kernel, layer.tactic].filter(Boolean);
  return svg(
    "g",
    { "data-kind": kindOf(layer), class: named && "flagged", transform: `translate(${x - width / 2} ${y})` },
    svg("title", null, facts.map((fact) => shorten(fact, 400)).join("\n")),
    svg("rect", { width, height, rx: 6 }),
    layer.time_ms && svg("rect", { class: "time", x: 5, y: height - 4, height: 3, width: ((width - 10) * layer.time_ms) / slowest }),
    svg("text", { class: "name", x: width / 2, y: 15 }, shorten(layer.name, 33)),
    svg("text", { x: width / 2, y: 29 }, [...words, named && "lint"].filter(Boolean).join(" · ")),
  );
}

/** A box in the strip that shows a whole page of the graph at a glance, and leads to the layer's box. */
function stripPart(layer, box, weight) {
  function click() {
    $(".chosen", box.parentNode)?.classList.remove("chosen");
    box.classList.add("chosen");
    const frame = box.closest(".graph");
    const [to, from] = [box, frame].map((element) => element.getBoundingClientRect());
    frame.scrollBy(to.x - from.x - (from.width - to.width) / 2, to.y - from.y - (from.height - to.height) / 2);
  }
  return h("i", { "data-kind": kindOf(layer), style: `flex-grow:${weight}`, title: shorten(layer.name, 200), click });
}

/** `flagged` holds the ONNX nodes that lint names. */
function engineGraph(layers, flagged) {
  const slowest = largest(layers.map((layer) => layer.time_ms ?? 0));
  const frame = h("div.graph", { tabindex: 0, role: "group", "aria-label": "The engine's graph" });
  const strip = h("div.strip", { "aria-hidden": true });
  const caption = hint();

  function draw(start) {
    const { nodes, chained } = connect(layers.slice(start, start + GRAPH_PAGE));
    const placed = place(rank(nodes));
    const left = -largest(placed.map((node) => node.width / 2 - node.x)) - BOX.gap;
    const width = largest(placed.map((node) => node.width / 2 + node.x)) + BOX.gap - left;
    const height = placed.at(-1).y + BOX.height + 2 * BOX.gap;
    const boxes = nodes.map((node) => drawBox(node, slowest, flagged));
    const weight = ({ time_ms }) => (slowest ? (100 * time_ms) / slowest : 1);
    strip.replaceChildren(...nodes.map(({ layer }, index) => stripPart(layer, boxes[index], weight(layer))));
    const shapes = [placed.map(drawEdges), boxes];
    frame.replaceChildren(svg("svg", { width, height, viewBox: `${left} ${-BOX.gap} ${width} ${height}` }, shapes));
    requestAnimationFrame(() => frame.scrollTo(-left - frame.clientWidth / 2, 0));
    caption.textContent = chained
      ? "This release names no tensors, so the layers stand in order of execution."
      : "Boxes have the colour of their precision, and lines that of their tensor.";
  }

  draw(0);
  const starts = Array.from({ length: Math.ceil(layers.length / GRAPH_PAGE) }, (_, page) => page * GRAPH_PAGE);
  const option = (start) =>
    h("option", { value: start }, `Layers ${count(start + 1)} to ${count(Math.min(start + GRAPH_PAGE, layers.length))}`);
  const change = ({ target }) => draw(Number(target.value));
  return [
    h("h4", null, "Graph ", h("small", null, `The strip has each layer in order${slowest ? ", as wide as its time" : ""}.`)),
    starts.length > 1 && h("select", { "aria-label": "Part of the graph", change }, starts.map(option)),
    strip,
    frame,
    caption,
  ];
}
