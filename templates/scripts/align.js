// Any engines side by side. There are too many pairs to align beforehand, so the page gets each layer's row keys and
// joins them here. A test holds the rows and their differences to those of matrix.analysis.layers.align.

const ASPECTS = ["fusion", "precision", "format", "reformat", "tactic", "kernel", "device"];

/** Rows in the first engine's order. Each has its nodes, and by engine its layers and traits. */
function alignEngines(engines) {
  const parents = new Map();
  function find(key) {
    for (let parent; (parent = parents.get(key)) !== undefined; ) parents.set(key, (key = parents.get(parent) ?? parent));
    return key;
  }
  for (const [first, ...others] of engines.flatMap((engine) => engine.keys)) {
    for (const key of others) if (find(key) !== find(first)) parents.set(find(key), find(first));
  }

  const found = new Map();
  engines.forEach((engine, side) => {
    const idle = new Set(engine.idle);
    let place = -1;
    engine.layers.forEach((layer, index) => {
      const key = find(engine.keys[index][0]);
      // A row that the first engine lacks goes after the row that precedes it in its own engine.
      if (!found.has(key)) found.set(key, { place: side ? place : index, sides: engines.map(() => []) });
      place = found.get(key).place;
      layer.computes = !idle.has(index);
      found.get(key).sides[side].push(layer);
    });
  });

  return [...found.values()].sort((a, b) => a.place - b.place).map(({ sides }) => {
    const named = sides.map((layers) => new Set(layers.flatMap((layer) => layer.nodes))).filter((set) => set.size);
    const shared = (node) => named.every((set) => set.has(node));
    const nodes = distinct(named.flatMap((set) => [...set]));
    return { nodes, sides, traits: sides.map((layers) => traitsOf(layers, shared)) };
  });
}

/** Each trait is text, or null where there is no evidence. */
function traitsOf(layers, shared) {
  const working = layers.filter((layer) => layer.computes);
  const described = working.length ? working : layers.filter((layer) => !layer.reformat);
  const known = (values) => (values.length && !values.includes(null) ? distinct(values) : null);
  const each = (field) => known(described.map((layer) => layer[field]))?.sort().join() ?? null;
  const formats = described.flatMap((layer) => [...layer.inputs.slice(0, 1), ...layer.outputs.slice(0, 1)]);
  return {
    fusion: JSON.stringify(working.map((layer) => distinct(layer.nodes).filter(shared).sort()).sort()),
    precision: each("precision"),
    format: known(formats.map(({ format }) => (format?.startsWith("vec") ? null : format)))?.join() ?? null,
    reformat: String(layers.filter((layer) => layer.reformat).length),
    tactic: each("tactic"),
    kernel: each("kernel"),
    device: each("device"),
  };
}

/** The aspects in which any two of a row's engines are known to differ. */
const differencesIn = (row) =>
  ASPECTS.filter((aspect) => distinct(row.traits.map((own) => own[aspect]).filter((value) => value !== null)).length > 1);

const unknownsIn = (row) => ASPECTS.filter((aspect) => row.traits.some((own) => own[aspect] === null));
