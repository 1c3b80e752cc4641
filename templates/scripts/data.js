// The index of cells, and each model's details, which are unpacked when first wanted.

const { columns, rows } = JSON.parse($("#index").textContent);
const cells = new Map();

const figureOf = (packed) => {
  const [value, ceiling, low, high, basis] = packed ?? [];
  return packed && { value, ceiling, low, high, basis };
};

for (const row of rows) {
  row.cells = row.cells.map((packed, place) => {
    if (!packed) return null;
    const [id, status, cause, error, latency, layers] = packed;
    const column = columns[place];
    const label = `${row.label} on ${column.label}`;
    const cell = { id, status, cause, error: figureOf(error), latency: figureOf(latency), layers, row, column, label };
    cells.set(id, cell);
    return cell;
  });
}

const packedModels = $$("script.model");
const unpackedModels = [];

async function unpack(text) {
  if (text.startsWith("{")) return JSON.parse(text);
  const binary = atob(text);
  const bytes = new Uint8Array(binary.length).map((_, index) => binary.charCodeAt(index));
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("deflate"))).json();
}

async function detailsOf(cell) {
  const { model } = cell.row;
  return (await (unpackedModels[model] ??= unpack(packedModels[model].textContent)))[cell.id];
}
