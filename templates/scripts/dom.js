// Building blocks. Text only ever enters the page as text nodes, so no name or log can become markup.

const $ = (selector, root = document) => root.querySelector(selector);
const $$ = (selector, root = document) => [...root.querySelectorAll(selector)];

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value != null && value !== false) element.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) if (child) element.append(child);
  return element;
}

/** An element from "tag.class". An attribute that is a function is a listener; falsy children are left out. */
function h(name, attributes, ...children) {
  const [tag, ...classes] = name.split(".");
  return fill(document.createElement(tag), { class: classes.join(" ") || null, ...attributes }, children);
}

const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const count = (number) => number.toLocaleString("en");
const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
const duration = (ms) => `${ms >= 100 || !ms ? count(Math.round(ms)) : ms.toPrecision(3)} ms`;
const percent = (share) => (share < 0.005 ? "under 1%" : `${Math.round(100 * share)}%`);
const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
const largest = (numbers) => numbers.reduce((most, number) => Math.max(most, number), 0);
const distinct = (values) => [...new Set(values)];
const shorten = (text, limit) =>
  text.length <= limit ? text : `${text.slice(0, limit >> 1)}…${text.slice(1 - (limit >> 1))}`;
const some = (names, limit) =>
  names.slice(0, limit).join(", ") + (names.length > limit ? ` and ${count(names.length - limit)} more` : "");

const hint = (...children) => h("p.hint", null, children);
const unknown = (what = "") => h("span.unknown", null, `${what} unknown`.trim());
const statusWord = (status) => h("span.status", { "data-tone": status }, status);
const kindWord = (kind, text = kind) => h("span.kind", { "data-kind": kind }, text);
const factList = (facts) =>
  h("dl", null, facts.filter(([, value]) => value).map(([label, value]) => [h("dt", null, label), h("dd", null, value)]));

/** Nothing where there is no content. */
function section(title, ...content) {
  return content.flat(Infinity).some(Boolean) && h("section", null, h("h3", null, title), content);
}

const tableRow = (cells) => h("tr", null, cells.map((cell) => h("td", null, cell)));

function table(name, heads, rows) {
  const head = h("thead", null, h("tr", null, heads.map((text) => h("th", { scope: "col" }, text))));
  return h(name, { style: `--columns:${heads.length - 1}` }, head, h("tbody", null, rows));
}

/** A row that stands for `items`, and draws the next few hundred of them when pressed. */
function foldRow(label, items, draw, span) {
  const unfold = () => {
    const rows = someRows(items, draw, span);
    row.replaceWith(...rows);
    rows[0].tabIndex = -1;
    rows[0].focus({ preventScroll: true });
  };
  const row = h("tr.fold", null, h("td", { colspan: span }, h("button", { type: "button", click: unfold }, `▸ ${label}`)));
  return row;
}

function someRows(items, draw, span) {
  const [now, later] = [items.slice(0, 200), items.slice(200)];
  return [...now.map(draw), ...(later.length ? [foldRow(`${count(later.length)} more`, later, draw, span)] : [])];
}

function commandBox(command) {
  const text = h("pre", null, command);
  async function copy({ target: button }) {
    // Where the clipboard is out of reach, as on a plain HTTP server, the text is left selected.
    getSelection().selectAllChildren(text);
    const copied = await navigator.clipboard?.writeText(command).then(() => true, () => false);
    button.textContent = copied ? "Copied" : "Selected";
  }
  return h("div.command", null, text, h("button", { type: "button", click: copy }, "Copy"));
}
