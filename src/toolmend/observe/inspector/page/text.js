// A text with what changed marked, and with its long stretches folded.
import { counted, element } from "./dom.js";
import { compared } from "./diff.js";

const LONG_LINE = 600;

// `other` is the same text on the other side, if it has one. `mark` is "del" or "ins".
export function textBlock(text, other, mark, { around = 6 } = {}) {
  const differs = other !== undefined && other !== text;
  const parts = !differs ? [{ text }] : mark === "del" ? compared(text, other)[0] : compared(other, text)[1];
  const runs = [];
  for (const line of linesOf(parts)) {
    const changed = line.some((part) => part.changed);
    if (runs.at(-1)?.changed !== changed) runs.push({ changed, lines: [] });
    runs.at(-1).lines.push(line);
  }
  const drawn = (lines) => lines.flat().map((part) => (part.changed ? element(mark, {}, part.text) : part.text));
  const block = element("div", { class: "text" }, runs.map(({ changed, lines }) => {
    const kept = changed ? 6 : differs ? 2 : around;
    if (lines.length <= 2 * kept + 2) return drawn(lines);
    const middle = lines.slice(kept, -kept);
    const label = counted(middle.length, changed || other === undefined ? "more line" : "unchanged line");
    const fold = element("details", { class: "fold" }, element("summary", {}, label), drawn(middle));
    return [drawn(lines.slice(0, kept)), fold, drawn(lines.slice(-kept))];
  }));
  if (text.split("\n").some((line) => line.length > LONG_LINE)) {
    block.classList.add("scrolls");
    block.tabIndex = 0;
  }
  return block;
}

function linesOf(parts) {
  const lines = [[]];
  for (const { text, changed } of parts)
    for (const piece of text.match(/[^\n]*\n|[^\n]+/g) ?? []) {
      lines.at(-1).push({ text: piece, changed: Boolean(changed) });
      if (piece.endsWith("\n")) lines.push([]);
    }
  return lines.filter((line) => line.length);
}
