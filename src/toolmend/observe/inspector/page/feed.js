// The gateway's requests, kept up to date by asking for what is new.
import { get } from "./gateway.js";

export const feed = { run: "", last: 0, finished: new Map(), running: [], dropped: 0, restarted: false };

export const rows = () => [...feed.running, ...[...feed.finished.values()].sort((a, b) => b.time - a.time)];
export const rowOf = (id) => feed.finished.get(id) ?? feed.running.find((row) => row.id === id);

// Resolves to the state of the connection.
export async function refresh() {
  try {
    const response = await get(`requests?run=${feed.run}&after=${feed.last}`);
    if (response.status === 401) return "locked";
    take(await response.json());
    return "live";
  } catch {
    feed.running = []; // Nothing says that they still are.
    return "gateway unreachable";
  }
}

function take({ run, last, requests, held, running, dropped }) {
  if (feed.run && run !== feed.run) {
    feed.finished.clear();
    feed.restarted = true;
  }
  for (const row of requests) feed.finished.set(row.id, row);
  const kept = new Set(held);
  if (held) for (const id of feed.finished.keys()) if (!kept.has(id)) feed.finished.delete(id);
  for (const row of running) {
    const before = rowOf(row.id);
    row.heard = before?.pieces === row.pieces ? before.heard : row.seconds; // its age at the last piece
  }
  Object.assign(feed, { run, last, dropped, running: running.reverse() });
}
