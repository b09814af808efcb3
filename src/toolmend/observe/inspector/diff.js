// Marks the words that differ between two texts, by their longest common subsequence.
import { element } from "./dom.js";

const MAX_CELLS = 4_000_000; // past this, all between the common start and end is marked
const words = (text) => text.match(/[\p{L}\p{N}_]+|[^]/gu) ?? [];

export function marked(before, after) {
  const [a, b] = [words(before), words(after)];
  const [keptA, keptB] = [new Set(), new Set()];
  let [start, endA, endB] = [0, a.length, b.length];
  const keep = (i, j) => keptA.add(i) && keptB.add(j);
  while (start < endA && start < endB && a[start] === b[start]) keep(start, start++);
  while (start < endA && start < endB && a[endA - 1] === b[endB - 1]) keep(--endA, --endB);

  const [rows, columns] = [endA - start, endB - start];
  if (rows * columns <= MAX_CELLS) {
    const best = Array.from({ length: rows + 1 }, () => new Uint32Array(columns + 1));
    // Longer words weigh more, so that values line up rather than punctuation.
    const gain = (i, j) => (a[start + i] === b[start + j] ? a[start + i].length + best[i + 1][j + 1] : 0);
    for (let i = rows - 1; i >= 0; i--)
      for (let j = columns - 1; j >= 0; j--) best[i][j] = Math.max(gain(i, j), best[i + 1][j], best[i][j + 1]);
    for (let i = 0, j = 0; i < rows && j < columns; ) {
      if (gain(i, j) && gain(i, j) === best[i][j]) keep(start + i++, start + j++);
      else if (best[i + 1][j] >= best[i][j + 1]) i++;
      else j++;
    }
  }
  return [runs(a, keptA, "del"), runs(b, keptB, "ins")];
}

function runs(tokens, kept, tag) {
  const block = element("pre", {});
  for (let from = 0, to = 1; from < tokens.length; to++) {
    if (to < tokens.length && kept.has(to) === kept.has(from)) continue;
    const text = tokens.slice(from, to).join("");
    block.append(kept.has(from) ? text : element(tag, {}, text));
    from = to;
  }
  return block;
}
