// Requests to the server.

/** The server does not answer. Whatever was asked is asked again when it does. */
export class Offline extends Error {
  message = "The server does not answer.";
}

const REFUSED = {
  403: "The server refused that. Allow this page's cookie, and reload it.",
  500: "Something went wrong in the server. Its terminal says more.",
};

function refusal(status, body) {
  if (status > 500) return new Offline(); // From a proxy.
  return Object.assign(new Error(body?.detail ?? REFUSED[status] ?? REFUSED[500]), { status });
}

export const address = (path, query) => `api/${path}${query ? `?${new URLSearchParams(query)}` : ""}`;

/** Resolves to `{ body, facts }`: JSON, a picture or nothing, and what the server says of a picture. */
export async function request(method, path, { query, json, signal } = {}) {
  const options = { method, signal, headers: { "Content-Type": "application/json" }, body: JSON.stringify(json) };
  let response, body;
  try {
    response = await fetch(address(path, query), options);
    const type = response.headers.get("Content-Type") ?? "";
    body = await (type.includes("json") ? response.json() : type.startsWith("image") ? response.blob() : null);
  } catch {
    throw new Offline();
  }
  if (!response.ok) throw refusal(response.status, body);
  return { body, facts: JSON.parse(response.headers.get("X-Facts")) };
}

/** Only XMLHttpRequest tells how far an upload is. */
export function upload(path, query, file, { signal, onProgress }) {
  return new Promise((resolve, reject) => {
    if (file.size > 20e9) throw new Error(`${file.name} is too large; the limit is 20 GB.`);
    const sent = new XMLHttpRequest();
    sent.open("POST", address(path, { ...query, name: file.name }));
    sent.responseType = "json";
    sent.upload.onprogress = ({ loaded, total }) => onProgress(loaded / total);
    sent.onload = () => (sent.status === 200 ? resolve(sent.response) : reject(refusal(sent.status, sent.response)));
    sent.onerror = () => reject(new Error(`${file.name} did not reach the server. Add it again.`));
    sent.onabort = () => reject(signal.reason);
    signal.onabort = () => sent.abort();
    sent.send(file);
  });
}

/** One run at a time. Calls that come meanwhile become one more run, and `slot` shows the last run's error. */
export function latest(work, slot) {
  let running = false;
  let again = false;
  return async () => {
    again = true;
    if (running) return;
    for (running = true; again; ) {
      again = false;
      try {
        await work();
        if (slot) slot.textContent = "";
      } catch (error) {
        if (slot && !again && !(error instanceof Offline)) slot.textContent = error.message;
      }
    }
    running = false;
  };
}
