// What is being looked at. The address holds all of it, so it can be reloaded, shared and gone back to.
const NAMES = ["view", "outcome", "model", "tool", "request"];

export function view() {
  const query = new URLSearchParams(location.search);
  return Object.fromEntries(NAMES.map((name) => [name, query.get(name) ?? ""]));
}

export function addressOf(wanted) {
  const query = String(new URLSearchParams(Object.entries(wanted).filter(([, value]) => value)));
  return location.pathname + (query && `?${query}`);
}

export function go(changes, { replace = false } = {}) {
  history[replace ? "replaceState" : "pushState"](null, "", addressOf({ ...view(), ...changes }));
  dispatchEvent(new Event("popstate"));
}
