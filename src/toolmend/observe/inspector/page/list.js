// The list of requests, and its filters. The list is one tab stop, and the arrow keys move within it.
import { $, clock, counted, duration, element, say } from "./dom.js";
import { feed, rows } from "./feed.js";
import { OUTCOMES, badge, isProblem } from "./outcomes.js";
import { go, view } from "./view.js";

const SILENT_S = 3;
const drawn = new WeakMap(); // each node, and the row that it shows
let nodes = new Map();

const matches = (row, { outcome, model, tool }) =>
  (!outcome || (outcome === "problems" ? isProblem(row.outcome) : row.outcome === outcome)) &&
  (!model || row.model === model) &&
  (!tool || row.tools.includes(tool));

export function drawList() {
  const [all, wanted] = [rows(), view()];
  const shown = all.filter((row) => matches(row, wanted));
  drawFilter("outcome", "All outcomes", ["problems", ...Object.keys(OUTCOMES)], wanted);
  drawFilter("model", "All models", all.map((row) => row.model).sort(), wanted);
  drawFilter("tool", "All tools", all.flatMap((row) => row.tools).sort(), wanted);
  const filtered = Boolean(wanted.outcome || wanted.model || wanted.tool);
  $("clear").hidden = !filtered;
  $("no-match").hidden = !filtered || shown.length > 0;
  say("count", [
    (filtered ? `${shown.length} of ` : "") + counted(all.length, "request"),
    feed.running.length && `${feed.running.length} running`,
    feed.dropped && `${feed.dropped.toLocaleString("en")} older dropped to make room`,
  ].filter(Boolean).join(" · "));
  drawRows(shown, wanted.request);
}

function drawFilter(name, any, values, wanted) {
  const options = [...new Set(["", ...values, wanted[name]])];
  if (JSON.stringify(options) !== JSON.stringify([...$(name).options].map((each) => each.value)))
    $(name).replaceChildren(...options.map((value) => element("option", { value }, value || any)));
  if ($(name).value !== wanted[name]) $(name).value = wanted[name];
}

function drawRows(shown, open) {
  const [list, focused, before] = [$("requests"), document.activeElement, nodes];
  nodes = new Map(shown.map(({ id }) => [id, before.get(id) ?? element("div", { role: "option", class: "row", "data-id": id })]));
  for (const [id, node] of before) if (!nodes.has(id)) node.remove();
  const stop = nodes.get(focused?.dataset.id) ?? nodes.get(open) ?? nodes.get(shown[0]?.id);
  let next = list.firstChild;
  for (const row of shown) {
    const node = nodes.get(row.id);
    if (drawn.get(node) !== row) node.replaceChildren(...cells(row));
    drawn.set(node, row);
    set(node, "aria-selected", String(row.id === open));
    set(node, "tabindex", node === stop ? "0" : "-1");
    if (node === next) next = next.nextSibling;
    else list.insertBefore(node, next);
  }
  if (focused === stop) stop.focus({ preventScroll: true }); // A node that is moved loses the focus.
}

const set = (node, name, value) => node.getAttribute(name) === value || node.setAttribute(name, value);

function cells(row) {
  const cell = (name, content) => element("span", { class: name }, content, " ");
  const silence = row.phase && row.seconds - row.heard;
  const meaning = isProblem(row.outcome) && OUTCOMES[row.outcome][1];
  const gist = silence >= SILENT_S ? `nothing new for ${duration(silence)}` : row.error?.cause ?? (row.gist || meaning);
  return [
    cell("time", clock(row.time)),
    cell("model", row.model || row.route),
    cell("state", badge(row)),
    cell("tools", row.tools.join(", ")),
    cell("gist", gist),
    cell("api", row.api),
    cell("took", duration(row.seconds)),
  ];
}

export function focusRow(id) {
  (nodes.get(id) ?? $("requests").firstChild)?.focus();
}

function open(node) {
  if (!node) return;
  node.focus();
  go({ request: node.dataset.id }, { replace: Boolean(view().request) });
}

// On a narrow screen the open request covers the list, so the focus must follow it.
function openAndRead(node, { always }) {
  open(node);
  if (always || !$("list").offsetParent) $("detail").focus();
}

$("requests").addEventListener("click", ({ target }) => openAndRead(target.closest(".row"), { always: false }));

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, select")) return;
  if ($("requests-view").hidden) return;
  const [list, inList] = [$("requests"), event.target.closest("#requests .row")];
  if (inList && ["Enter", " "].includes(event.key)) {
    event.preventDefault();
    return openAndRead(inList, { always: true });
  }
  // Anywhere else, the arrow keys scroll what has the focus.
  const arrows = inList || (event.target === document.body && !view().request);
  const key = { j: "ArrowDown", k: "ArrowUp" }[event.key] ?? (arrows && event.key);
  const from = inList ?? nodes.get(view().request);
  const moves = {
    ArrowDown: from ? from.nextSibling : list.firstChild,
    ArrowUp: from ? from.previousSibling : list.firstChild,
    Home: list.firstChild,
    End: list.lastChild,
  };
  if (!Object.hasOwn(moves, key)) return;
  event.preventDefault();
  if (moves[key]) openAndRead(moves[key], { always: false });
});

for (const name of ["outcome", "model", "tool"])
  $(name).addEventListener("change", ({ target }) => go({ [name]: target.value }));
$("clear").addEventListener("click", () => {
  $("outcome").focus();
  go({ outcome: "", model: "", tool: "" });
});
