// A button and drop zone for files, with the upload's progress and its error beneath.

import { element, icon } from "./dom.js";

// A file that misses every zone would replace the page.
for (const type of ["dragover", "drop"]) addEventListener(type, (event) => event.preventDefault());

/** `take(file, transfer)` is given each file in turn. Files may also be dropped on `area`. */
export function chooser(zone, take, area = zone) {
  const { label, accept = "" } = zone.dataset;
  const input = element("input", { type: "file", accept, multiple: "multiple" in zone.dataset });
  const bar = element("progress", { ariaLabel: "Upload" });
  const cancel = element("button", {}, "Cancel");
  const sending = element("div", { className: "sending", hidden: true }, bar, cancel);
  const error = element("p", { className: "error", role: "alert" });
  const button = element("label", {}, icon("upload"), label, input);
  zone.append(button, sending, error);
  let queue = Promise.resolve();

  async function send(files) {
    const stop = new AbortController();
    const refusals = [];
    cancel.onclick = () => stop.abort();
    addEventListener("beforeunload", (event) => sending.hidden || event.preventDefault(), { signal: stop.signal });
    sending.hidden = false;
    error.textContent = "";
    for (const [number, file] of files.entries()) {
      const onProgress = (share) => (bar.value = (number + share) / files.length);
      onProgress(0);
      await take(file, { signal: stop.signal, onProgress }).catch((why) => stop.signal.aborted || refusals.push(why));
      if (stop.signal.aborted) break;
    }
    error.textContent = [...new Set(refusals.map((why) => why.message))].join(" ");
    sending.hidden = true;
    stop.abort();
  }

  function add(files) {
    const sorted = [...files].sort((one, other) => one.name.localeCompare(other.name, "en", { numeric: true }));
    queue = queue.then(() => send(input.multiple ? sorted : sorted.slice(0, 1)));
    input.value = "";
  }

  input.onchange = () => add(input.files);
  for (const target of new Set([zone, area])) {
    target.ondragover = () => button.classList.add("over");
    target.ondragleave = () => button.classList.remove("over");
    target.ondrop = ({ dataTransfer }) => {
      button.classList.remove("over");
      add(dataTransfer.files);
    };
  }
}
