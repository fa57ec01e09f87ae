// The list of projects, and starting a new one.

import { chooser } from "./chooser.js";
import { $, confirmed, counted, element, refill, removeButton } from "./dom.js";
import { address, request, upload } from "./net.js";

const tell = (error) => ($("#home-error").textContent = error.message);

function card({ id, name, time, video, results, error }) {
  const path = `projects/${encodeURIComponent(id)}`;
  const changed = new Date(1000 * time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  const link = element(
    "a",
    { href: `?${new URLSearchParams({ project: id })}` },
    video && element("img", { alt: "", loading: "lazy", src: address(`${path}/frame`, { video, index: 0 }) }),
    element("strong", {}, name || "Untitled"),
    element("span", { className: "hint" }, error ?? `${changed} · ${counted(results, "result")}`),
  );
  const remove = async () => {
    if (await confirmed(`Delete “${name}”, with its files and results? This cannot be undone.`)) {
      await request("DELETE", path).then(list).catch(tell);
    }
  };
  return element("li", {}, link, removeButton(`Delete ${name}`, remove));
}

async function list() {
  const { body: projects } = await request("GET", "projects");
  $("#projects-title").hidden = !projects.length;
  refill($("#projects"), projects.map(card));
}

async function create(file, transfer) {
  const { id } = await upload("projects", {}, file, transfer);
  setTimeout(() => location.assign(`?project=${id}`)); // Once the chooser no longer guards the upload.
}

export async function showHome(error) {
  chooser($("#new-video"), create);
  $("#home").hidden = false;
  if (error) tell(error);
  const key = new URLSearchParams(location.hash.slice(1)).get("owner");
  if (key) {
    history.replaceState(null, "", "./");
    await request("PUT", "owner", { json: { key } }).catch(tell);
  }
  addEventListener("pageshow", ({ persisted }) => persisted && list());
  await list().catch(tell);
}
