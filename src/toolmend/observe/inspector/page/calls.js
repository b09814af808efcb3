// A call as keys and values, marked where it differs from the same call on the other side.
import { element } from "./dom.js";
import { textBlock } from "./text.js";

const MAX_VALUES = 400;
const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|[[{]\s*[\]}]|[[\]{},:]|[^\s[\]{},:"]+/g;

// The values of a JSON object with their paths, or null. They are cut from the text, because parsing
// would round a long number and hide a key that is there twice.
function valuesOf(text) {
  try {
    JSON.parse(text);
  } catch {
    return null;
  }
  const tokens = text.match(TOKEN);
  if (!tokens[0].startsWith("{")) return null;
  const [values, path] = [[], []];
  for (const [position, token] of tokens.entries()) {
    if (token === "{" || token === "[") path.push(token === "[" ? 0 : "");
    else if (token === "}" || token === "]") path.pop();
    else if (token === ",") typeof path.at(-1) === "number" && path[path.length - 1]++;
    else if (tokens[position + 1] === ":") path[path.length - 1] = JSON.parse(token);
    else if (token !== ":" && path.length) {
      const key = path.map((step, depth) => (typeof step === "number" ? `[${step}]` : depth ? `.${step}` : step));
      const isString = token.startsWith('"');
      values.push({ key: key.join(""), isString, text: isString ? JSON.parse(token) : token, token });
    }
  }
  return values;
}

// Pairs each of `own` with one of `others`, by the first test that finds it a free one.
export function paired(own, others, ...tests) {
  const [free, pairs] = [new Set(others), new Map()];
  for (const test of tests)
    for (const each of own) {
      const match = !pairs.has(each) && [...free].find((other) => test(each, other));
      if (match && free.delete(match)) pairs.set(each, match);
    }
  return pairs;
}

const withBreaks = (text) => text.replace(/\\./g, (escape) => (escape === "\\n" ? "\\n\n" : escape));

export function callBlock(call, other, mark) {
  const [values, others] = [call, other].map((each) => each && valuesOf(each.arguments));
  const name = other && other.name !== call.name ? element(mark, {}, call.name) : call.name;
  const listed = values && values.length <= MAX_VALUES;
  return element("div", { class: "call" },
    element("div", { class: "call-head" },
      element("b", {}, name || "(no name)"),
      !values && call.arguments && element("span", { class: "warn" }, "not a JSON object"),
      values?.[0]?.key === "INVALID_JSON" && element("span", { class: "warn" }, "wrapped, so that the call fails"),
      element("span", { class: "quiet id" }, call.id)),
    listed
      ? valueList(values, others?.length <= MAX_VALUES ? others : null, mark)
      : textBlock(withBreaks(call.arguments), other && withBreaks(other.arguments), mark));
}

function valueList(values, others, mark) {
  if (!values.length) return element("p", { class: "quiet" }, "No arguments");
  const pairs = paired(values, others ?? [], (a, b) => a.key === b.key, (a, b) => a.text === b.text);
  return element("dl", {}, values.map((value) => {
    const other = pairs.get(value);
    // Quotes are shown only where they are the news.
    const retyped = other && other.isString !== value.isString;
    const shown = (each) => (retyped || !each.text ? each.token : each.text);
    const text = textBlock(shown(value), other ? shown(other) : others ? "" : undefined, mark, { around: 2 });
    text.classList.toggle("literal", !value.isString);
    return [
      element("dt", {}, others && other?.key !== value.key ? element(mark, {}, value.key) : value.key),
      element("dd", {}, text),
    ];
  }));
}
