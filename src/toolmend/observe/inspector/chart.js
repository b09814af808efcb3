// Stacked bars of repairs over time. The series are kinds of repair, or models.
import { clock, element } from "./dom.js";

const BARS = 40;
const SERIES = 6;
const STEPS = [5, 15, 60, 300, 900, 3600, 21600, 86400]; // seconds that one bar may cover

export function chart(requests, group) {
  const events = requests.flatMap(({ time, model, repairs }) =>
    repairs.filter(({ applied }) => applied).map(({ kind }) => ({ time, model, kind })),
  );
  if (!events.length) return [element("p", { class: "quiet" }, "Nothing has needed repair.")];

  const totals = new Map();
  for (const event of events) totals.set(event[group], (totals.get(event[group]) ?? 0) + 1);
  const ranked = [...totals].sort((x, y) => y[1] - x[1]);
  if (ranked.length > SERIES) {
    const rest = ranked.splice(SERIES - 1);
    ranked.push(["others", rest.reduce((sum, [, count]) => sum + count, 0)]);
  }
  const names = ranked.map(([name]) => name);

  const latest = requests.at(-1).time;
  const step = STEPS.find((each) => each * (BARS - 1) > latest - events[0].time) ?? STEPS.at(-1);
  const first = Math.floor(latest / step) - BARS + 1;
  const bars = Array.from({ length: BARS }, () => names.map(() => 0));
  for (const event of events) {
    const series = names.includes(event[group]) ? names.indexOf(event[group]) : SERIES - 1;
    bars[Math.min(Math.max(Math.floor(event.time / step) - first, 0), BARS - 1)][series]++;
  }
  const peak = Math.max(...bars.map((counts) => counts.reduce((x, y) => x + y)));

  const segment = (count, series) => {
    const node = element("div", { class: `series-${series}`, title: `${names[series]}: ${count}` });
    node.style.height = `${(100 * count) / peak}%`;
    return node;
  };
  const summary = ranked.map(([name, count]) => `${name} ${count}`);
  const axis = [clock(first * step), `${step} s a bar, tallest ${peak}`, clock((first + BARS) * step)];
  return [
    element("div", { class: "plot", role: "img", "aria-label": `Repairs by ${group}: ${summary.join(", ")}` },
      ...bars.map((counts) => element("div", {}, ...counts.map(segment)))),
    element("div", { class: "axis" }, ...axis.map((text) => element("span", {}, text))),
    element("div", { class: "legend" },
      ...summary.map((text, series) => element("span", {}, element("i", { class: `series-${series}` }), text))),
  ];
}
