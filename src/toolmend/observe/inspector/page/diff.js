// What differs between two texts: first by lines, and then by words within the lines that differ.
const MAX_CELLS = 4_000_000; // Past this, all between the common start and end differs.
const lines = (text) => text.match(/[^\n]*\n|[^\n]+/g) ?? [];
const words = (text) => text.match(/[\p{L}\p{N}_]+|[^]/gu) ?? [];

// Each side as a list of { text, changed }.
export function compared(before, after) {
  const parts = aligned(lines(before), lines(after)).flatMap((part) =>
    part.same ? [part] : aligned(words(part.a), words(part.b)));
  return ["a", "b"].map((side) => parts.map((part) => ({ text: part[side], changed: !part.same })));
}

// Runs of { same, a, b }, by the longest common subsequence.
function aligned(a, b) {
  let [start, endA, endB] = [0, a.length, b.length];
  while (start < endA && start < endB && a[start] === b[start]) start++;
  while (start < endA && start < endB && a[endA - 1] === b[endB - 1]) [endA, endB] = [endA - 1, endB - 1];
  const parts = [];
  const add = (same, left, right) => {
    const last = parts.at(-1);
    if (last?.same === same) Object.assign(last, { a: last.a + left, b: last.b + right });
    else if (left || right) parts.push({ same, a: left, b: right });
  };
  const joined = (tokens, from, to) => tokens.slice(from, to).join("");
  add(true, joined(a, 0, start), joined(b, 0, start));

  const [rows, columns] = [endA - start, endB - start];
  let [i, j] = [0, 0];
  if (columns && rows * columns <= MAX_CELLS) {
    const best = Array.from({ length: rows + 1 }, () => new Uint32Array(columns + 1));
    // Longer tokens weigh more, so that values line up rather than punctuation.
    const gain = (x, y) => (a[start + x] === b[start + y] ? a[start + x].length + best[x + 1][y + 1] : 0);
    for (let x = rows - 1; x >= 0; x--)
      for (let y = columns - 1; y >= 0; y--) best[x][y] = Math.max(gain(x, y), best[x + 1][y], best[x][y + 1]);
    while (i < rows && j < columns) {
      if (gain(i, j) && gain(i, j) === best[i][j]) add(true, a[start + i++], b[start + j++]);
      else if (best[i + 1][j] >= best[i][j + 1]) add(false, a[start + i++], "");
      else add(false, "", b[start + j++]);
    }
  }
  add(false, joined(a, start + i, endA), joined(b, start + j, endB));
  add(true, joined(a, endA), joined(b, endB));
  return parts;
}
