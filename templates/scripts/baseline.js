// A cell against its baseline, in each table's own terms. Each gives whether they differ, and perhaps a note to show.

/** As the gate decides: past the margin, and past both spreads. */
const exceeds = (figure, other) => figure.value > other.ceiling && figure.low > other.high;

function times(ratio) {
  return `${ratio >= 100 ? count(Math.round(ratio)) : ratio.toPrecision(ratio < 10 ? 3 : 2)}×`;
}

const VERSUS = {
  status: (cell, base) => ({ differs: cell.status !== base.status || cell.cause !== base.cause }),

  accuracy(cell, base) {
    const [error, old] = [cell.error, base.error];
    if (!error || !old) return { differs: error !== old };
    const ratio = error.value && old.value && error.value / old.value;
    if (exceeds(error, old)) return { differs: true, tone: "worse", note: ratio ? `▲ ${times(ratio)} the baseline's` : "▲ more error" };
    if (exceeds(old, error)) return { differs: true, tone: "better", note: "▼ less than the baseline's" };
    return { differs: cell.status !== base.status };
  },

  latency({ latency }, { latency: old }) {
    if (!latency?.value || !old?.value) return { differs: latency?.value !== old?.value };
    const [slower, faster] = [exceeds(latency, old), exceeds(old, latency)];
    const ratio = latency.value / old.value;
    if (latency.basis === null || latency.basis !== old.basis) {
      return { differs: slower || faster, note: `${times(ratio)} baseline, not like for like` };
    }
    if (slower) return { differs: true, tone: "worse", note: `▲ ${times(ratio)} slower` };
    if (faster) return { differs: true, tone: "better", note: `▼ ${times(1 / ratio)} faster` };
    return { differs: false, note: "within noise of the baseline" };
  },

  async tactics(cell, base) {
    // Layers that the page has no room for may differ, so their rows stay.
    if (cell.layers !== "here" || base.layers !== "here") return { differs: Boolean(cell.layers || base.layers) };
    const aligned = alignEngines((await Promise.all([base, cell].map(detailsOf))).map(({ engine }) => engine));
    const differing = aligned.filter((row) => differencesIn(row).length).length;
    const link = linkTo([base, cell]);
    if (differing) return { differs: true, tone: "changed", note: `≠ in ${count(differing)} of ${plural(aligned.length, "row")}`, link };
    const blind = aligned.some((row) => ["tactic", "kernel"].every((aspect) => unknownsIn(row).includes(aspect)));
    return { differs: false, note: blind ? "no known difference" : "= same as the baseline", link };
  },
};

/** A control that works is no difference from TensorRT, and its figures compare with nothing. */
function versus(name, cell, base) {
  if (!cell || !base) return { differs: cell !== base };
  if (cell.column.control && !base.column.control) return { differs: name === "status" && cell.status !== "pass" };
  return VERSUS[name](cell, base);
}
