// Opening a project: its header, its steps, and the parts that fill them.

import { setUpAdjusting } from "./adjusting.js";
import { loadClip, setUpClip } from "./clip.js";
import { $, all } from "./dom.js";
import { setUpJobs } from "./jobs.js";
import { setUpMarking } from "./marking.js";
import { setUpPhotos } from "./photos.js";
import { setUpPlacing } from "./placing.js";
import { isStale, setUpResults } from "./results.js";
import * as store from "./store.js";
import { setUpTimeline } from "./timeline.js";
import { setUpTurntable } from "./turntable.js";
import { setUpViewer } from "./viewer.js";

const { state, watch } = store;

function setUpHeader() {
  $("#name").onchange = ({ target }) => store.change({ name: target.value });
  watch(
    () => state.settings.name,
    (name) => (document.title = `${($("#name").value = name)} · mvhoi`),
  );
  watch(
    () => (state.online ? (store.isSaved() ? "Saved" : "Saving…") : "Offline. Your changes are kept."),
    (text) => Object.assign($("#saved"), { textContent: text, className: state.online ? "hint" : "warning" }),
  );
  for (const name of ["undo", "redo"]) {
    $(`#${name}`).onclick = store[name];
    watch(store.history, (can) => ($(`#${name}`).ariaDisabled = !can[name]));
  }
  addEventListener("keydown", (event) => {
    const key = (event.ctrlKey || event.metaKey) && event.key.toLowerCase();
    if (!["z", "y"].includes(key) || event.target.matches("#name, [type=number]")) return;
    event.preventDefault();
    store[key === "y" || event.shiftKey ? "redo" : "undo"]();
  });
}

/** A slider that is let go where it began reports no change, which would leave its draft standing. */
function setUpDrafts() {
  for (const type of ["pointerup", "pointercancel"]) addEventListener(type, () => setTimeout(store.draft, 0, {}));
}

function setUpSteps() {
  const buttons = all("[data-step]");
  if (!buttons.some((button) => button.dataset.step === state.step)) state.step = "video";
  for (const button of buttons) button.onclick = () => store.update({ step: button.dataset.step });
  watch(
    () => state.step,
    (step) => {
      for (const each of buttons) each.ariaCurrent = each.dataset.step === step ? "step" : null;
      for (const each of all("[data-steps]")) each.classList.toggle("elsewhere", !each.dataset.steps.includes(step));
      $("#editor").dataset.current = step;
      for (const scrolled of [window, $("aside")]) scrolled.scrollTo(0, 0);
      const here = new URL(location);
      here.searchParams.set("step", step);
      history.replaceState(null, "", here);
    },
  );
  watch(
    () => {
      const [newest] = state.server.results;
      const results = state.server.results.some((result) => !isStale(result)) ? "done" : newest && "stale";
      return [store.track() && "done", store.product() && "done", store.track() && store.product() && "done", results];
    },
    (marks) => buttons.forEach((button, place) => (button.className = marks[place] || "")),
  );
}

export async function showEditor() {
  await store.send("GET", "");
  await loadClip();
  $("#editor").hidden = false;
  setUpSteps();
  setUpHeader();
  setUpDrafts();
  setUpClip();
  setUpViewer();
  setUpMarking();
  setUpPhotos();
  setUpTurntable();
  setUpPlacing();
  setUpAdjusting();
  setUpResults();
  setUpTimeline();
  setUpJobs();
  store.keepInStep();
}
