// Finished swaps: watching and downloading them, and telling when one is out of date.

import { $, all, chosen, confirmed, element, icon, refill, removeButton, styled } from "./dom.js";
import { address } from "./net.js";
import { change, path, same, send, state, update, watch } from "./store.js";
import { showVerdict } from "./verdict.js";

const PARTS = {
  "the video": ["video"],
  "the clicks": ["clicks"],
  "the time range": ["start", "end"],
  "the product": ["photos", "shape", "height"],
  "the adjustments": ["turn", "scale", "edits"],
  "the files to make": ["format", "layer", "passes"],
};
const DOWNLOADS = { video: "the video", layer: "the product alone", passes: "the passes" };

const differs = (result, name) => !same(result.settings[name], state.settings[name]);
const changedSince = (result) => Object.keys(PARTS).filter((part) => PARTS[part].some((it) => differs(result, it)));
const fileOf = (result, name) => address(`${path}/results/${result.number}/${encodeURIComponent(name)}`);

export const isStale = (result) => changedSince(result).length > 0;

export function shownResult() {
  const { results } = state.server;
  return results.find(({ number }) => number === state.version) ?? results[0] ?? null;
}

function sizeOf(bytes) {
  return bytes < 1e9 ? `${Math.max(bytes / 1e6, 0.1).toFixed(1)} MB` : `${(bytes / 1e9).toFixed(1)} GB`;
}

function downloadsOf(result) {
  const buttons = Object.entries(result.files).flatMap(([kind, { name, bytes }]) => {
    const label = `Download ${DOWNLOADS[kind]}${isStale(result) ? " (out of date)" : ""}`;
    return [
      element("a", { className: "button", href: fileOf(result, name), download: name }, icon("download"), label),
      element("p", { className: "hint" }, `${name} · ${sizeOf(bytes)}`),
    ];
  });
  const notes = result.notes.map((note) => element("p", { className: "warning" }, note));
  return [element("h2", {}, `Version ${result.number}`), ...buttons, ...notes];
}

function versionRow(result) {
  const { number, time, settings } = result;
  const made = new Date(1000 * time).toLocaleString([], { dateStyle: "short", timeStyle: "short" });
  const about = element("span", { className: "hint" }, `${made} · ${isStale(result) ? "out of date" : "current"}`);
  const choose = () => update({ version: number });
  const properties = { className: "row", ariaPressed: result === shownResult(), onclick: choose };
  const show = element("button", properties, `Version ${number}`, about);
  const onclick = () => change({ ...settings, name: state.settings.name });
  const restore = element("button", { className: "quiet", title: "Go back to its settings", onclick }, "Restore");
  const remove = async () => {
    if (!(await confirmed(`Delete version ${number}? This cannot be undone.`))) return;
    await send("DELETE", `/results/${number}`).catch((error) => ($("#versions-error").textContent = error.message));
  };
  return element("li", {}, show, isStale(result) && restore, removeButton(`Delete version ${number}`, remove));
}

function showResult() {
  const result = shownResult();
  const changed = result ? changedSince(result) : [];
  const since = new Intl.ListFormat("en-GB").format(changed);
  $("#stale").textContent = changed.length ? `Out of date: you have changed ${since}. Swap again.` : "";
  $("#downloads").hidden = $("#versions").hidden = $("#compared").hidden = !result;
  $("#download").hidden = !result || changed.length > 0;
  if (result) $("#download").href = fileOf(result, ($("#download").download = result.files.video.name));
  $("#no-result").hidden = Boolean(result);
  refill($("#downloads"), result ? downloadsOf(result) : []);
  refill($("#versions ul"), state.server.results.map(versionRow));
  showVerdict($("#result-verdict"), result);
}

function setUpComparison() {
  const video = $("#compared video");
  const fit = () => {
    const share = chosen("compare") === "both" ? 1 : 0.5;
    styled($("#compared"), { ratio: (share * video.videoWidth) / video.videoHeight || 1 });
  };
  for (const each of all("[name=compare]")) each.onchange = fit;
  video.addEventListener("loadedmetadata", fit);
  watch(
    () => [shownResult()?.number, shownResult()?.time, state.online],
    ([number, , online]) => number && online && (video.src = fileOf(shownResult(), "before-and-after.mp4")),
  );
}

export function setUpResults() {
  setUpComparison();
  watch(() => [state.server.results.map((it) => [it.time, changedSince(it)]), shownResult()?.number], showResult);
  for (const [name, property] of Object.entries({ format: "value", layer: "checked", passes: "checked" })) {
    $(`#${name}`).onchange = ({ target }) => change({ [name]: target[property] });
    watch(
      () => state.settings[name],
      (value) => ($(`#${name}`)[property] = value),
    );
  }
  $("#command").hidden = !state.server.folder;
  $("#command code").textContent = `mvhoi swap "${state.server.folder}" -o out.mp4`;
}
