// Polls the gateway for finished requests, lists them, and shows the one that is open.
import { chart } from "./chart.js";
import { marked } from "./diff.js";
import { clock, element } from "./dom.js";

const POLL_MS = 1000;
const RULES = {
  assembly: "rule 1, assembly", identity: "rule 1, assembly", text: "rule 2, text",
  quoted: "rule 2, quoting", echo: "rule 2, echo", split: "rule 3, split", syntax: "rule 4, syntax",
  name: "rule 5, name", arguments: "rule 6, arguments", ask_again: "ask again",
};
const $ = (id) => document.getElementById(id);
let requests = [];
let lastSeen = 0;
let key = sessionStorage.getItem("key") ?? "";
let opened = null;

const get = (path) =>
  fetch(`inspector/requests${path}`, { headers: key ? { Authorization: `Bearer ${key}` } : {} });
const badge = (outcome, text = outcome) => element("span", { class: "outcome", "data-outcome": outcome }, text);
const facts = ({ time, api, seconds }) =>
  `${clock(time)} · ${api} · ${seconds < 1 ? `${Math.ceil(seconds * 1000)} ms` : `${seconds.toFixed(1)} s`}`;

function show(view) {
  for (const id of ["locked", "empty", "board"]) $(id).hidden = id !== view;
}

async function poll() {
  try {
    const response = await get(`?after=${lastSeen}`);
    if (response.status === 401) {
      $("wrong-key").hidden = !key;
      $("status").textContent = "locked";
      show("locked");
      return $("key").focus();
    }
    take(await response.json());
    $("status").textContent = "live";
  } catch {
    $("status").textContent = "gateway unreachable";
    lastSeen = 0; // it may come back as a new process, with new numbers
  }
  setTimeout(poll, POLL_MS);
}

function take({ first, last, requests: fresh }) {
  const stale = lastSeen === 0 || last < lastSeen;
  requests = [...requests.filter(({ id }) => !stale && id >= first), ...fresh];
  for (const row of [...$("requests").children]) if (stale || row.value < first) row.remove();
  for (const request of fresh) $("requests").prepend(row(request));
  lastSeen = last < lastSeen ? 0 : last;
  show(requests.length ? "board" : "empty");
  if (fresh.length) drawChart();
}

function drawChart() {
  $("chart").replaceChildren(...chart(requests, $("group").value));
}

function row(request) {
  const button = element("button", { type: "button" },
    element("b", {}, request.model), badge(request.outcome), element("small", {}, facts(request)));
  button.addEventListener("click", () => open(request.id, button));
  return element("li", { value: request.id, "data-outcome": request.outcome }, button);
}

async function open(id, button) {
  opened?.removeAttribute("aria-current");
  (opened = button).setAttribute("aria-current", "true");
  const response = await get(`/${id}`);
  const body = await response.json();
  if (opened !== button) return;
  $("detail").replaceChildren(...(response.ok ? detail(body) : [element("p", {}, body.error.message)]));
}

function asText(choices) {
  return choices
    .flatMap(({ content, calls }) => [content.trim(), ...calls.map((call) => `→ ${call.name} ${call.arguments}`)])
    .filter(Boolean)
    .join("\n");
}

function detail(request) {
  const bar = element("div", { class: "bar" }, element("h2", {}, `${request.model} `, badge(request.outcome)));
  if (request.has_record) {
    const button = element("button", { type: "button" }, "Download record");
    button.addEventListener("click", () => download(request.id));
    bar.append(button);
  }
  const steps = request.repairs.map(({ kind, detail, tool, applied }) =>
    element("li", {}, badge(applied ? "repaired" : "left alone", RULES[kind] ?? kind),
      `${applied ? "" : "left alone: "}${tool ? `${tool}: ` : ""}${detail}`));
  const failed = request.outcome === "error" ? ` · status ${request.status}` : "";
  const parts = [bar, element("div", { class: "quiet" }, facts(request) + failed), element("ul", { class: "steps" }, ...steps)];
  if (!request.wrote?.length) {
    const why = request.wrote ? "No reply was read for this request." : "This reply was too large to keep.";
    return [...parts, element("p", { class: "quiet" }, why)];
  }
  const [before, after] = marked(asText(request.wrote), asText(request.got));
  return [...parts, element("div", { class: "sides" },
    element("div", { id: "wrote" }, element("h3", {}, "The model wrote"), before),
    element("div", { id: "got" }, element("h3", {}, "The client got"), after))];
}

async function download(id) {
  const response = await get(`/${id}/record`);
  if (!response.ok) return $("detail").replaceChildren((await response.json()).error.message);
  const href = URL.createObjectURL(await response.blob());
  element("a", { href, download: `toolmend-${id}.jsonl` }).click();
  URL.revokeObjectURL(href);
}

document.addEventListener("keydown", (event) => {
  const move = { ArrowDown: 1, j: 1, ArrowUp: -1, k: -1 }[event.key];
  if (!move || event.ctrlKey || event.metaKey || event.target.matches("input[type=password], select")) return;
  const rows = [...$("requests").querySelectorAll("button")].filter((each) => each.offsetParent);
  const next = rows[Math.max(rows.indexOf(opened) + move, 0)];
  if (!next) return;
  event.preventDefault();
  next.focus();
  next.click();
});

$("locked").addEventListener("submit", (event) => {
  event.preventDefault();
  sessionStorage.setItem("key", (key = $("key").value.trim().replace(/[^ -~]/g, "?")));
  poll();
});
$("group").addEventListener("change", drawChart);
$("hide-clean").addEventListener("change", ({ target }) => $("requests").classList.toggle("hide-clean", target.checked));

const page = document.documentElement.dataset;
page.theme = localStorage.getItem("theme") ?? "";
$("theme").addEventListener("click", () => {
  const dark = page.theme ? page.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.setItem("theme", (page.theme = dark ? "light" : "dark"));
});
for (const node of document.querySelectorAll(".address")) node.textContent = location.origin;
poll();
