// The tables' controls: filters, the baseline, the keyboard and the theme.

const TROUBLE = ["failed", "crashed", "timeout", "mismatch", "error"];
const tools = $("#tools");

const matrices = $$(".matrix:has(tbody)").map((element) => ({
  name: element.id,
  element,
  lines: $$("tbody tr", element),
  differing: [],
  notice: element.appendChild(h("p.hint", { role: "status" })),
}));

function baselineOf(place) {
  const { value } = $("#baseline");
  return value === "earlier" ? columns[place].earlier : Number(value) === place ? null : Number(value);
}

/** Writes the notes of one line, and says which of its cells differ from the baseline. */
async function compareLine(name, line, row) {
  const boxes = [...line.cells].slice(1);
  const outcomes = boxes.map((box, place) => {
    const base = baselineOf(place);
    if (base === null) return {};
    if (name === "environment") return { differs: box.textContent.trim() !== boxes[base].textContent.trim() };
    return versus(name, row.cells[place], row.cells[base]);
  });
  return (await Promise.all(outcomes)).map(({ differs, note, tone, link }, place) => {
    const box = boxes[place];
    if (name === "environment") box.classList.toggle("changed", Boolean(differs));
    $(".versus", box)?.remove();
    if (note) $("a", box).append(h(`small.versus.${tone ?? "plain"}`, null, note));
    if (name === "tactics") $("a", box)?.setAttribute("href", link ?? linkTo([row.cells[place]]));
    return differs;
  });
}

let comparison = 0;

async function compareWithBaseline() {
  const mine = ++comparison;
  tools.ariaBusy = true;
  for (const head of $$(".part th[scope=col]")) {
    head.classList.toggle("baseline", columns.length > 1 && String(head.cellIndex - 1) === $("#baseline").value);
  }
  let rested = performance.now();
  for (const { name, lines, differing } of matrices) {
    for (const [index, line] of lines.entries()) {
      differing[index] = await compareLine(name, line, rows[index]);
      if (performance.now() - rested > 60) rested = await new Promise((go) => setTimeout(() => go(performance.now())));
      if (mine !== comparison) return;
    }
  }
  filter();
  tools.ariaBusy = false;
}

/** The words hide rows and columns. The status hides only rows, as the cells beside a failure are its context. */
function filter() {
  const words = $("#search").value.toLowerCase().split(/\s+/).filter(Boolean);
  const { value: only } = $("#only");
  function hasWords(cell) {
    const text = cell ? `${cell.label} ${cell.status} ${cell.cause} ${cell.column.facts.join(" ")}`.toLowerCase() : "";
    return words.every((word) => text.includes(word));
  }
  const hasStatus = (cell) => !only || (only === "trouble" ? TROUBLE : [only]).includes(cell?.status);
  const named = rows.map((row) => row.cells.map(hasWords));
  const wanted = rows.map((row, index) => row.cells.map((cell, place) => named[index][place] && hasStatus(cell)));
  const visible = columns.map((_, place) => !words.length || named.some((row) => row[place]));
  $("main").style.setProperty("--columns", visible.filter(Boolean).length);
  for (const line of $$(".part tr")) visible.forEach((shown, place) => line.cells[place + 1].toggleAttribute("hidden", !shown));

  for (const { name, element, lines, differing, notice } of matrices) {
    lines.forEach((line, index) => {
      const own = name === "environment" ? [true] : wanted[index];
      const differs = differing[index]?.some((found, place) => found && visible[place]) ?? true;
      line.hidden = !own.includes(true) || ($("#differences").checked && !differs);
      own.forEach((shown, place) => line.cells[place + 1].classList.toggle("dimmed", !shown));
    });
    for (const part of $$(".part", element)) part.hidden = !$("tbody tr:not([hidden])", part);
    const hidden = lines.filter((line) => line.hidden).length;
    notice.textContent = hidden ? `${count(hidden)} of ${plural(lines.length, "row")} hidden by the filters.` : "";
    makeTabStop(element, $("tr:not([hidden]) td:not([hidden]) > a", element));
  }
}

/** Each table is one stop for Tab, and arrow keys move within it. */
function makeTabStop(element, link) {
  for (const other of $$("a:not([tabindex='-1'])", element)) other.tabIndex = -1;
  if (link) link.tabIndex = 0;
}

function moveFocus(event, { element, lines }) {
  const step = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] }[event.key];
  const box = event.target.closest("td, th");
  if (!step || !box || event.altKey || event.metaKey) return;
  event.preventDefault();
  const shown = lines.filter((line) => !line.hidden);
  let [down, across] = [shown.indexOf(box.parentElement), box.cellIndex];
  for (let next; (next = shown[(down += step[0])]?.cells[(across += step[1])]); ) {
    const link = $("a", next);
    if (!link || next.hidden) continue;
    makeTabStop(element, link);
    return link.focus();
  }
}

matrices.find(({ name }) => name === "tactics")?.lines.forEach((line, index) => {
  const described = rows[index].cells.filter((cell) => cell?.layers === "here");
  if (described.length > 1) line.cells[0].append(h("a", { href: linkTo(described) }, "side by side"));
});
for (const matrix of matrices) matrix.element.addEventListener("keydown", (event) => moveFocus(event, matrix));
tools.addEventListener("input", ({ target }) => (target.id === "baseline" ? compareWithBaseline() : filter()));
tools.addEventListener("submit", (event) => event.preventDefault());
addEventListener("keydown", (event) => {
  if (event.key !== "/" || panel.open || event.target.matches("input, select")) return;
  event.preventDefault();
  $("#search").focus();
});
$("#theme").addEventListener("click", () => {
  const { dataset } = document.documentElement;
  const dark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  dataset.theme = dark ? "light" : "dark";
});
compareWithBaseline();
