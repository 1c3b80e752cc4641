// The address says what is open: #CELL for one cell, #CELL,CELL for a comparison.

const panel = $("#panel");
const linkTo = (chosen) => `#${chosen.map((cell) => cell.id).join()}`;

function cellsIn(hash) {
  const chosen = hash.slice(1).split(",").map((id) => cells.get(id));
  return chosen.every(Boolean) ? chosen : null;
}

function go(address) {
  history.pushState(null, "", address);
  showAddress();
}

function partnerChoice(cell) {
  const others = [...cells.values()].filter((other) => other !== cell);
  const group = (label, members) =>
    members.length && h("optgroup", { label }, members.map((other) => h("option", { value: other.id }, other.label)));
  const change = ({ target }) => target.value && go(linkTo([cell, cells.get(target.value)]));
  return others.length && h(
    "select",
    { "aria-label": "Compare with", change },
    h("option", { value: "" }, "Compare with…"),
    group("This model", others.filter((other) => other.row.model === cell.row.model)),
    group("Other models", others.filter((other) => other.row.model !== cell.row.model)),
  );
}

async function showAddress() {
  const { hash } = location;
  const chosen = cellsIn(hash);
  if (!chosen) return panel.close();
  const details = await Promise.all(chosen.map(detailsOf));
  if (location.hash !== hash) return;
  const [first] = chosen;
  const alone = chosen.length === 1;
  const title = h("h2", { id: "panel-title", tabindex: -1 }, alone ? first.label : `${chosen.length} cells side by side`);
  const header = h(
    "header",
    null,
    h("div", null, title, alone && hint(first.column.facts.join(" · "))),
    partnerChoice(first),
    h("button", { type: "button", click: () => panel.close() }, "Close"),
  );
  panel.replaceChildren();
  fill(panel, { class: alone ? "" : "wide" }, [header, alone ? cellView(first, details[0]) : comparisonView(chosen, details)]);
  if (!panel.open) panel.showModal();
  panel.scrollTop = 0;
  title.focus();
}

panel.addEventListener("close", () => {
  if (!panel.open && cellsIn(location.hash)) history.pushState(null, "", location.pathname + location.search);
});
panel.addEventListener("mousedown", ({ clientX }) => clientX < panel.getBoundingClientRect().left && panel.close());
addEventListener("hashchange", showAddress);
addEventListener("click", (event) => {
  const address = event.target.closest("a[href^='#']")?.hash;
  if (!address || !cellsIn(address) || event.ctrlKey || event.metaKey || event.shiftKey) return;
  // Following the link would scroll the page to the cell's place in the first table.
  event.preventDefault();
  go(address);
});
showAddress();
