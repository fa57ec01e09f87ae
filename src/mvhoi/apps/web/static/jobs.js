// Starting long jobs, following them and cancelling them.

import { $, element } from "./dom.js";
import { isStale } from "./results.js";
import { product, send, state, track, update, watch } from "./store.js";

const STAGES = {
  Waiting: "Waiting for another job",
  Photos: "Cutting out the photos",
  Shape: "Building the product",
  Tracking: "Tracking the object",
  Rendering: "Drawing the video",
  Comparing: "Making the comparison",
};
const QUIET_MS = 1000;
const CANCELLED = "Cancelled. Nothing that was finished is lost.";

const hasPhotos = () => state.settings.photos.length > 0;
const jobIn = (lane) => state.server.jobs[lane];
const isRunning = (lane) => jobIn(lane)?.state === "running";

/** Returns the function that starts a job in that lane. */
function followLane(lane, box) {
  const stage = element("span", { role: "status" });
  const bar = element("progress", { ariaLabel: "Progress" });
  const cancel = element("button", {}, "Cancel");
  const running = element("div", { className: "sending" }, element("div", {}, stage, bar), cancel);
  const note = element("p", { className: "hint", role: "status" });
  const error = element("p", { className: "error", role: "alert" });
  const tell = (why) => (error.textContent = why.message);
  box.append(running, note, error);
  cancel.onclick = () => send("DELETE", `/jobs/${lane}`).catch(tell);
  watch(
    () => jobIn(lane) ?? {},
    (job) => {
      running.hidden = !isRunning(lane);
      stage.textContent = STAGES[job.stage] ?? job.stage;
      bar.value = job.share ?? 0;
      note.textContent = job.state === "cancelled" ? CANCELLED : (job.notes ?? []).join(" ");
      error.textContent = job.error ?? "";
    },
  );
  return (kind) => send("POST", `/jobs/${kind}`).catch(tell);
}

/** It is built once its photos are left alone. After a failure or Cancel, only a press builds it. */
function keepProductBuilt() {
  const start = followLane("product", $("#product-job"));
  const retry = element("button", { onclick: () => start("product") }, "Build the product");
  $("#product-job").append(retry);
  let timer;
  watch(
    () => [hasPhotos() && !product() && !isRunning("product"), jobIn("product"), state.server.settings, state.online],
    ([isNeeded, job]) => {
      retry.hidden = !(isNeeded && job);
      clearTimeout(timer);
      if (isNeeded && !job && state.online) timer = setTimeout(retry.onclick, QUIET_MS);
    },
  );
}

function showActions([isBusy, hasPhotos, isPreviewed, isSwapped, step]) {
  const hadFocus = $("footer").contains(document.activeElement);
  $("#actions").hidden = isBusy;
  $("#to-product").hidden = hasPhotos || step === "product";
  $("#preview").hidden = isPreviewed && (step === "adjust" || isSwapped);
  $("#preview").className = hasPhotos && !isPreviewed && !isSwapped ? "primary" : "";
  $("#swap").hidden = !$("#to-product").hidden;
  $("#swap").className = isPreviewed && !isSwapped ? "primary" : "";
  if (hadFocus && !document.activeElement.checkVisibility()) $(isBusy ? "#clip-job button" : "#swap").focus();
}

export function setUpJobs() {
  const start = followLane("clip", $("#clip-job"));
  keepProductBuilt();

  $("#to-product").onclick = () => update({ step: "product" });
  $("#preview").onclick = () => {
    if (!track() || (hasPhotos() && !product())) start("track");
    update({ step: "adjust" });
  };
  $("#swap").onclick = () => {
    if (hasPhotos()) return start("swap");
    $("#more-photos .error").textContent = "Add photos of your product first.";
  };
  const isSwapped = () => state.server.results.some((result) => !isStale(result));
  watch(() => [isRunning("clip"), hasPhotos(), Boolean(track() && product()), isSwapped(), state.step], showActions);

  let newest = Math.max(0, ...state.server.results.map(({ time }) => time));
  watch(
    () => state.server.results[0]?.time,
    (time) => {
      if (!(time > newest)) return;
      newest = time;
      if (isStale(state.server.results[0])) return; // The user has worked on meanwhile.
      update({ step: "result", version: null });
      update({ playing: !matchMedia("(prefers-reduced-motion)").matches });
    },
  );
}
