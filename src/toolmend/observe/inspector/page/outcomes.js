// Each outcome's colour and meaning.
import { element } from "./dom.js";

export const OUTCOMES = {
  running: ["busy", "The request is still open."],
  clean: ["plain", "Nothing needed repair."],
  repaired: ["good", "The reply was repaired, with no further request."],
  "left alone": ["plain", "The reply shows call markup and does not make the call, so it stays text."],
  "asked again": ["rescued", "The first reply would have stalled the client. A later try took its place."],
  "asked in vain": ["bad", "The model was asked again, and that did not help."],
  "left broken": ["bad", "A call could not be repaired for sure, and the model was not asked again."],
  empty: ["warn", "The reply has no text and no call."],
  "cut off": ["warn", "The token limit or a filter ended the reply."],
  error: ["bad", "The client was sent an error."],
  refused: ["bad", "The gateway refused the request."],
  cancelled: ["warn", "The client left before the reply ended."],
};

export const toneOf = (outcome) => OUTCOMES[outcome]?.[0] ?? "plain";
export const isProblem = (outcome) => ["bad", "warn"].includes(toneOf(outcome));

export function badge({ outcome, phase, error }) {
  const text = phase || (error ? `${outcome} ${error.status}` : outcome);
  return element("span", { class: `outcome ${toneOf(outcome)}` }, text);
}
