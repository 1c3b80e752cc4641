// One engine: where its time goes, its graph and its layers.

function shareBar({ shares, basis }) {
  const parts = Object.entries(shares);
  const segment = ([kind, share]) => h("i", { "data-kind": kind, style: `width:${100 * share}%` });
  const legend = parts.map(([kind, share]) => kindWord(kind, `${kind} ${percent(share)}`));
  const of = h("small", null, basis === "time" ? "of the time" : "of the layers");
  return parts.length && h("div.shares", null, h("div.bar", null, parts.map(segment)), h("p.names", null, legend, of));
}

function formatsOf(layer) {
  const [first, last] = [layer.inputs[0], layer.outputs[0]].map(
    (tensor) => tensor?.format && [layer.reformat && tensor.dtype, tensor.format].filter(Boolean).join(" "),
  );
  if (!first && !last) return null;
  return first === last ? first : `${first ?? "?"} → ${last ?? "?"}`;
}

function layerRow(layer) {
  const nodes = layer.nodes.filter((node) => !shorten(layer.name, 200).includes(node)).map((node) => shorten(node, 120));
  return tableRow([
    [shorten(layer.name, 200), h("small", null, [layer.kind, some(nodes, 6)].filter(Boolean).join(" · "))],
    [layer.precision || layer.reformat ? kindWord(kindOf(layer)) : unknown(), h("small", null, layer.device)],
    formatsOf(layer) ?? unknown(),
    layer.kernel || layer.tactic ? [h("code", null, layer.kernel), h("small", null, h("code", null, layer.tactic))] : unknown(),
    layer.time_ms == null ? unknown() : duration(layer.time_ms),
  ]);
}

function layerTable(layers, label) {
  const heads = ["Layer and ONNX nodes", "Precision", "Format", "Kernel and tactic", "Time"];
  const frame = { tabindex: 0, role: "group", "aria-label": label };
  return h("div.scroll.tall", frame, table("table.list", heads, someRows(layers, layerRow, heads.length)));
}

function engineSections({ engine, layersCommand, findings = [] }) {
  if (layersCommand) {
    return section("Engine", hint("This page has no room for every engine. In the page's folder, this writes one that has this model's:"), commandBox(layersCommand));
  }
  if (!engine) return null;
  const quantized = ["int8", "fp8", "int4", "fp4"].some((kind) => kind in engine.shares);
  const floating = quantized ? engine.floating.map((index) => engine.layers[index]) : [];
  const stayed = "Layers that stayed in floating point";
  return [
    section(
      "Engine",
      h("p", null, shorten(engine.sentence, 600)),
      shareBar(engine),
      engineGraph(engine.layers, new Set(findings.flatMap(([, , nodes]) => nodes))),
      floating.length && [h("h4", null, stayed), layerTable(floating, stayed)],
    ),
    section(plural(engine.layers.length, "layer"), layerTable(engine.layers, "Layers")),
  ];
}
