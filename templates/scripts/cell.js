// Everything about one cell, the most pressing first.

const nodeNames = (nodes) => nodes?.length && h("span.names", null, nodes.map((node) => h("code", null, node)));
const logLines = (lines) => lines?.length && h("pre", null, lines.join("\n"));
const leftOut = (number, noun) => number && hint(`And ${plural(number, `more ${noun}`)}, in run.json.`);
const tagged = (tone, tag, text) => h("p", { "data-tone": tone }, h("b.tag", null, tag), " ", text);

function resultSection(cell, { outcome, message, evidence, nodes, next, caveats = [], command }) {
  const unchecked = cell.status === "built" && !message && ": accuracy not checked";
  return h(
    "section",
    { "data-tone": cell.status },
    h("h3", null, statusWord(cell.status), outcome.slice(cell.status.length), unchecked),
    message && h("p", null, message),
    logLines(evidence),
    (nodes || next) && factList([["Nodes", nodeNames(nodes)], ["Next", next?.split("`").map((part, index) => (index % 2 ? h("code", null, part) : part))]]),
    caveats.map(([mark, meaning]) => h("p", null, h("span.mark", null, mark), " ", meaning)),
    command && [h("h4", null, "Repeat this cell"), commandBox(command)],
  );
}

/** Bars on a logarithmic scale, so that a few wrong elements show beside a million right ones. */
function histogram(counts) {
  const [step, floor] = [300 / counts.length, 70];
  const tallest = Math.log1p(largest(counts)) || 1;
  const compact = new Intl.NumberFormat("en", { notation: "compact" });
  const bars = counts.map((number, index) => {
    const height = (54 * Math.log1p(number)) / tallest;
    const power = index - counts.length + 1;
    return [
      svg("rect", { x: index * step + 2, y: floor - height, width: step - 4, height, rx: 2 }),
      number && svg("text", { x: (index + 0.5) * step, y: floor - height - 4 }, compact.format(number)),
      index && svg("text", { x: index * step, y: floor + 12 }, power ? `1e${power}` : "1"),
    ];
  });
  const label = `Elements by size of error, from below 1e-7 to above 1: ${counts.join(", ")}`;
  return svg(
    "svg",
    { class: "histogram", viewBox: "0 0 300 100", role: "img", "aria-label": label },
    bars,
    svg("line", { x2: 300, y1: floor, y2: floor }),
    svg("text", { x: 150, y: 97 }, "elements by |error| / RMS of the reference"),
  );
}

function checkBlock(check) {
  const status = check.passed ? "pass" : "mismatch";
  const title = h("p", null, statusWord(status), " ", h("b", null, check.output), " ", h("small", null, check.case));
  const words = h("div.item", null, title, check.message && h("p", null, check.message), factList(check.facts));
  return h("div.check", { "data-tone": status }, words, check.histogram.length && histogram(check.histogram));
}

function accuracySection({ reference, metric, checks = [], moreChecks }) {
  const facts = checks.length && (reference || metric) && factList([["Reference", reference], ["Metric", metric]]);
  return section("Accuracy", facts, checks.map(checkBlock), leftOut(moreChecks, "check"));
}

function historySection(history) {
  const line = ([id, run, date, release, status, cause, error, latency]) =>
    tableRow([cells.has(id) ? h("a", { href: `#${id}` }, run) : run, date, release, [statusWord(status), " ", cause], error, latency]);
  const heads = ["Run", "Started", "Release", "Status", "Relative L2", "Latency"];
  return section("History", history && h("div.scroll", null, table("table.list", heads, history.map(line))));
}

function logSection({ log, evidence = [], folder, files = [] }) {
  const decides = (line) => evidence.some((deciding) => deciding && line.includes(deciding));
  const lines = log?.split("\n").map((line) => (decides(line) ? [h("mark", null, line), "\n"] : `${line}\n`));
  const text = log && h("pre.log", { tabindex: 0, role: "group", "aria-label": "Log" }, lines);
  requestAnimationFrame(() => {
    const first = text && $("mark", text);
    if (first) text.scrollTop = first.offsetTop - text.offsetTop - 120;
  });
  const link = (file) => h("a", { href: `./${[...folder, file].map(encodeURIComponent).join("/")}` }, file);
  return section("Log", text, files.length && h("p.names", null, h("small", null, "In the run's folder:"), files.map(link)));
}

function cellView(cell, details) {
  const { notices = [], findings = [], facts } = details;
  const notice = ([kind, message, lines]) => h("div.item", null, tagged("error", kind, message), logLines(lines));
  const finding = ([rule, message, nodes, explains]) =>
    h("div.item", null, tagged(explains ? "failed" : "plain", rule, [message, explains && h("b", null, " This may explain the failure.")]), nodeNames(nodes));
  return [
    resultSection(cell, details),
    section("Notices", notices.map(notice), leftOut(details.moreNotices, "notice")),
    section("Lint findings", findings.map(finding), leftOut(details.moreFindings, "finding")),
    accuracySection(details),
    historySection(details.history),
    section("Measurements", facts && h("div.columns", null, factList(facts))),
    engineSections(details),
    logSection(details),
  ];
}
