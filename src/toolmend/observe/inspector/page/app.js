// Polls the gateway, and draws the view that the address names.
import { drawDetail } from "./detail.js";
import { $, say } from "./dom.js";
import { feed, refresh } from "./feed.js";
import { hasKey, setKey, takeKeyFromAddress } from "./gateway.js";
import { drawList } from "./list.js";
import { drawModels } from "./models.js";
import { drawSetup } from "./setup.js";
import { go, view } from "./view.js";

const POLL_MS = 1000;
const PANES = {
  locked: () => $("key").focus(),
  setup: drawSetup,
  models: drawModels,
  "requests-view": () => [drawList(), drawDetail()],
};
let connection = "connecting";
let timer = 0;
let polling = false;

function draw() {
  if (connection === "connecting") return;
  const wanted = view();
  const chosen = ["models", "setup"].includes(wanted.view) ? wanted.view : "";
  const isEmpty = !feed.finished.size && !feed.running.length && !wanted.request && connection === "live";
  const pane = connection === "locked" ? "locked" : chosen || (isEmpty ? "setup" : "requests-view");
  for (const id of Object.keys(PANES)) $(id).hidden = id !== pane;
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.dataset.view === chosen ? "page" : null;
  $("status").dataset.state = connection;
  $("wrong-key").hidden = !hasKey();
  say("status", connection);
  say("setup-title", chosen ? "Set up a client" : "No requests yet");
  say("notice", feed.restarted ? "The gateway was restarted, and the requests from before that are gone." : "");
  PANES[pane]();
}

// However often this is called, there is one request and one timer.
async function poll() {
  if (polling) return;
  clearTimeout(timer);
  polling = true;
  connection = await refresh();
  polling = false;
  if (connection !== "locked") timer = setTimeout(poll, POLL_MS);
  draw();
}

$("locked").addEventListener("submit", (event) => {
  event.preventDefault();
  setKey($("key").value);
  poll();
});
document.querySelector("nav").addEventListener("click", (event) => {
  if (!event.target.matches("a") || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  go({ view: event.target.dataset.view });
});
addEventListener("popstate", () => {
  feed.restarted = false;
  draw();
});
addEventListener("hashchange", () => {
  takeKeyFromAddress();
  poll();
});

const page = document.documentElement.dataset;
page.theme = localStorage.getItem("theme") ?? "";
$("theme").addEventListener("click", () => {
  const dark = page.theme ? page.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.setItem("theme", (page.theme = dark ? "light" : "dark"));
});
takeKeyFromAddress();
poll();
