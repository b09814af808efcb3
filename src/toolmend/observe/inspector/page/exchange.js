// A record as each try of the model's, and then what the client was sent.
import { callBlock, paired } from "./calls.js";
import { counted, element } from "./dom.js";
import { textBlock } from "./text.js";

const ENDINGS = { length: "the token limit", content_filter: "a filter" };
const STATUSES = {
  400: "Bad request", 401: "Key refused", 402: "Payment required", 403: "Forbidden", 404: "Not found",
  408: "Timed out", 413: "Too large", 429: "Rate limited", 503: "Unavailable", 504: "Timed out",
};
const CODES = { context_length_exceeded: "The prompt does not fit the window", tool_use_failed: "The server's parser failed" };

export function failureBlock({ status, cause, code }) {
  const meaning = Object.hasOwn(CODES, code) ? CODES[code] : STATUSES[status];
  return element("div", { class: "failure" },
    element("b", {}, [`Error ${status}`, meaning, code].filter(Boolean).join(" · ")),
    element("p", {}, cause),
    cause.includes("…") && element("p", { class: "quiet" }, "Words that may come from the prompt or a key are left out here."));
}

const callsOf = (choice) => choice.calls.map((call) => ({ ...call, arguments: call.fragments.join("") }));

export function exchange(record, running) {
  const answers = [record.reply, ...record.later];
  const tries = answers.map((answer) => answer.choices.map((choice) => ({ ...choice, calls: callsOf(choice) })));
  const sent = record.delivered;
  // The client's text is the first try's, unless that had none. Its calls are those of the try that stands.
  const spoke = tries[0].some((choice) => choice.content.trim()) ? 0 : record.standing;
  const against = (text, calls) => (index) => running ? {} : { text: text?.[index]?.content, calls: calls?.[index]?.calls };
  return element("div", { class: "sides" },
    element("div", { id: "tries" }, answers.map((answer, number) =>
      tryCard(answer, number, answers.length, running, choices(tries[number], "del",
        against(number === spoke && sent, number === record.standing && sent))))),
    element("section", { id: "sent", class: "card" },
      element("h3", {}, running ? "The client has been sent" : "The client was sent"),
      choices(sent, "ins", against(tries[spoke], tries[record.standing])),
      record.error ? failureBlock(record.error) : !sent.length && element("p", { class: "quiet" }, "Nothing")));
}

function tryCard(answer, number, total, running, body) {
  const numbered = `Try ${number + 1}${answer.choices.length ? ": the model wrote" : ""}`;
  const title = answer.quoted ? "The server's error quotes" : total === 1 && answer.choices.length ? "The model wrote" : numbered;
  const { prompt_tokens: input, completion_tokens: output } = answer.usage ?? {};
  const counts = [input, output].every(Number.isInteger) && `${counted(input, "token")} in, ${output.toLocaleString("en")} out`;
  return element("section", { class: "card try" },
    element("h3", {}, title, counts && element("span", { class: "quiet" }, counts)),
    !answer.quoted && answer.asked_since.length > 0 &&
      element("p", { class: "asked" }, `Asked again, since ${answer.asked_since.join("; ")}.`),
    body,
    answer.said_more && element("p", { class: "quiet" }, "It also held something other than text and calls, such as a refusal or audio."),
    answer.error && failureBlock(answer.error),
    answer.unfinished && element("p", { class: "quiet" }, running ? "Waiting for more…" : "It had not ended when the request did."));
}

function choices(list, mark, otherSide) {
  return list.map(({ content, reasoning, calls, finish_reason: ending }, index) => {
    const other = otherSide(index);
    const pairs = paired(calls, other.calls ?? [], (a, b) => a.id && a.id === b.id, (a, b) => a.name === b.name, () => true);
    const saidNothing = !content.trim() && !calls.length;
    return element("div", { class: "choice" },
      list.length > 1 && element("h4", {}, `Choice ${index + 1}`),
      reasoning && element("details", saidNothing ? { class: "reasoning", open: "" } : { class: "reasoning" },
        element("summary", {}, `Reasoning, ${counted(reasoning.length, "character")}`), textBlock(reasoning)),
      content.trim() && textBlock(content.trim(), other.text?.trim(), mark),
      calls.map((call) => callBlock(call, pairs.get(call), mark)),
      saidNothing && element("p", { class: "quiet" }, "No text and no call"),
      ending && element("p", { class: `ending ${Object.hasOwn(ENDINGS, ending) ? "warn" : "quiet"}` },
        "Ended with ", element("code", {}, ending), Object.hasOwn(ENDINGS, ending) && `: ${ENDINGS[ending]}`));
  });
}
