// The open request. A running one is read again whenever it has moved on.
import { $, clock, duration, element, say } from "./dom.js";
import { exchange, failureBlock } from "./exchange.js";
import { feed, rowOf } from "./feed.js";
import { fetched } from "./gateway.js";
import { focusRow } from "./list.js";
import { OUTCOMES, badge } from "./outcomes.js";
import { go, view } from "./view.js";

let openId = "";
let asked = ""; // the state of the request when it was last read

export async function drawDetail() {
  const id = view().request;
  $("detail").hidden = !id;
  if (id !== openId) {
    openId = id;
    $("download").hidden = true;
    $("detail-title").replaceChildren("Request");
    $("detail-body").replaceChildren();
  }
  const row = rowOf(id);
  const state = JSON.stringify([id, feed.run, row?.outcome, row?.phase, row?.pieces, row?.tries]);
  if (state === asked) return;
  asked = state;
  if (!id) return;
  try {
    const detail = await (await fetched(`requests/${encodeURIComponent(id)}`)).json();
    if (state !== asked) return;
    say("detail-notice", "");
    draw(detail);
  } catch (error) {
    if (state === asked) say("detail-notice", error.message); // What was shown stays.
  }
}

function draw({ row, record }) {
  const running = row.outcome === "running";
  const facts = [clock(row.time), row.route, row.provider && `to ${row.provider}`,
    record && (record.profile.stream ? "streamed" : "not streamed"), !running && duration(row.seconds)];
  const passedThrough = !record && !row.tries && row.outcome === "clean";
  const unfolded = [...$("detail").querySelectorAll(".reasoning")].map((each) => each.open);
  $("download").hidden = !record;
  $("detail-title").replaceChildren(element("span", {}, row.model || row.route), " ", badge(row));
  $("detail-body").replaceChildren(element("div", {},
    element("p", { class: "quiet facts" }, facts.filter(Boolean).join(" · ")),
    element("p", {}, passedThrough ? "It passed through, and was not read." : OUTCOMES[row.outcome][1]),
    record?.repairs.length > 0 && element("ol", { class: "steps", "aria-label": "Steps" }, record.repairs.map(step)),
    record ? exchange(record, running) : [
      row.error && failureBlock(row.error),
      row.tries > 0 && element("p", { class: "quiet" }, "The reply was too large to keep."),
    ]));
  $("detail").querySelectorAll(".reasoning").forEach((each, index) => (each.open = unfolded[index] ?? each.open));
}

// These are the words of the log and of `toolmend explain`.
function step({ kind, detail, tool, applied }) {
  const lead = `${applied ? "repaired" : "left alone"}${tool ? ` ${tool}` : ""} (${kind}):`;
  return element("li", { class: applied ? "done" : "not-done" }, kind !== "ask_again" && [element("b", {}, lead), " "], detail);
}

$("download").addEventListener("click", async () => {
  const id = openId;
  try {
    const href = URL.createObjectURL(await (await fetched(`requests/${encodeURIComponent(id)}/record`)).blob());
    element("a", { href, download: `toolmend-${id}.jsonl` }).click();
    URL.revokeObjectURL(href);
  } catch (error) {
    say("detail-notice", error.message);
  }
});

function close() {
  const id = openId;
  go({ request: "" });
  focusRow(id);
}

$("close").addEventListener("click", close);
document.addEventListener("keydown", ({ key }) => key === "Escape" && $("detail").offsetParent && close());
