// For each model, the share of its requests that ended in each way, and the kinds of fault.
import { $, element } from "./dom.js";
import { feed } from "./feed.js";
import { fetched } from "./gateway.js";
import { addressOf } from "./view.js";

const COLUMNS = [
  ["Clean", "plain", ["clean", "left alone"]],
  ["Repaired", "good", ["repaired"]],
  ["Rescued by asking", "rescued", ["asked again"]],
  ["Left broken", "bad", ["left broken", "asked in vain", "empty"]],
  ["Cut off", "warn", ["cut off"]],
  ["Failed", "failed", ["error"]],
];
const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);
let drawnAt = "";

// Rounding must not turn "nearly all" into all, or "a few" into none.
function share(count, total) {
  const percent = (100 * count) / total;
  return percent > 0 && percent < 1 ? "<1%" : percent > 99 && percent < 100 ? ">99%" : `${Math.round(percent)}%`;
}

export async function drawModels() {
  const state = `${feed.run} ${feed.last}`;
  if (state === drawnAt) return;
  const response = await fetched("models").catch(() => null);
  if (!response) return;
  drawnAt = state;
  const models = (await response.json())
    .map((each) => ({ ...each, counts: COLUMNS.map(([, , names]) => sum(names.map((name) => each.outcomes[name] ?? 0))) }))
    .filter(({ counts }) => sum(counts))
    .sort((a, b) => sum(b.counts) - sum(a.counts));
  const head = (text, tone) => element("th", { scope: "col" }, tone && element("i", { class: tone }), text);
  $("model-table").replaceChildren(!models.length ? "No model has answered yet." : element("table", {},
    element("thead", {}, element("tr", {},
      head("Model"), head("Requests"), COLUMNS.map(([text, tone]) => head(text, tone)), head("Kinds, as a share of requests"))),
    element("tbody", {}, models.map(line))));
}

function line({ model, counts, kinds }) {
  const total = sum(counts);
  const bar = element("div", { class: "shares", "aria-hidden": "true" }, counts.map((count, column) => {
    const part = element("i", { class: COLUMNS[column][1] });
    part.style.flexGrow = count;
    return part;
  }));
  const name = !model ? "other models" : element("a", { href: addressOf({ model }) }, model);
  return element("tr", {},
    element("th", { scope: "row" }, name, bar),
    element("td", { "data-label": "Requests" }, total.toLocaleString("en")),
    counts.map((count, column) =>
      element("td", { class: count ? "" : "quiet", title: `${count} of ${total}`, "data-label": COLUMNS[column][0] }, share(count, total))),
    element("td", {}, Object.entries(kinds).sort((a, b) => b[1] - a[1]).map(([kind, count]) =>
      [element("span", { class: "kind" }, `${kind} ${share(count, total)}`), " "])));
}
