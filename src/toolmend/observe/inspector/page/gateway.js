// Requests to the gateway, with the client key. The key lasts as long as the tab.
export const hasKey = () => Boolean(sessionStorage.getItem("key"));

// A header cannot hold other characters, and such a key is then refused like any wrong one.
export const setKey = (key) => sessionStorage.setItem("key", key.trim().replace(/[^ -~]/g, "?"));

// `toolmend run` gives the key in the fragment, which is never sent. It must not stay in sight.
export function takeKeyFromAddress() {
  const given = location.hash.match(/^#key=(.*)/);
  if (!given) return;
  setKey(new URLSearchParams(`key=${given[1].replaceAll("+", "%2B")}`).get("key"));
  history.replaceState(null, "", location.pathname + location.search);
}

export function get(path) {
  const headers = hasKey() ? { Authorization: `Bearer ${sessionStorage.getItem("key")}` } : {};
  return fetch(`inspector/${path}`, { headers });
}

// Resolves to the response, or rejects with words for the user.
export async function fetched(path) {
  const response = await get(path).catch(() => Promise.reject(new Error("The gateway cannot be reached.")));
  if (!response.ok) throw new Error((await response.json()).error.message);
  return response;
}

export const needsKey = async () => (await fetch("inspector/models")).status === 401;
