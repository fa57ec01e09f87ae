// The frame at the playhead: as it was filmed, or with the new product.

import { lastFrame } from "./clip.js";
import { $, element, paint, styled } from "./dom.js";
import { latest } from "./net.js";
import { Reel } from "./reel.js";
import { ask, get, isDragging, product, state, track, update, watch } from "./store.js";

const READ_AHEAD = 300; // Frames. Of a longer video, so many are spread evenly.
const [THUMBNAILS, THUMBNAIL_HEIGHT] = [16, 120];

let originals;
let swapped = null;

/** What a preview depends on, or null if there can be none. */
export function previewed() {
  const { height, turn, scale, edits } = state.settings;
  return track() && product() && [track(), product(), height, turn, scale, edits];
}

export const shownReel = () => (state.step === "adjust" && !state.original && swapped) || originals;

async function readAhead() {
  const [reel, frames] = [originals, lastFrame() + 1];
  const places = [...Array(Math.min(frames, READ_AHEAD)).keys()];
  const thumbnails = places.slice(0, THUMBNAILS).map(() => element("canvas"));
  const isThumbnail = (place) => (place * thumbnails.length) % places.length < thumbnails.length;
  $("#thumbnails").replaceChildren(...thumbnails);
  // A short video decodes fastest in order. In a long one every frame is a seek, so the thumbnails go first.
  for (const place of frames > READ_AHEAD ? [...places.filter(isThumbnail), ...places] : places) {
    const { body } = await reel.get(Math.floor((place * frames) / places.length));
    if (reel !== originals) return;
    const canvas = thumbnails[Math.floor((place * thumbnails.length) / places.length)];
    if (isThumbnail(place)) await paint(canvas, body, THUMBNAIL_HEIGHT);
  }
}

async function showExact() {
  const { frame, step } = state;
  const reel = shownReel();
  const { body, facts } = await reel.get(frame);
  // In a drag the settings run ahead, and a picture that is a moment old is still the best.
  if (frame !== state.frame || (reel === originals) !== (shownReel() === originals)) return;
  await paint($("#frame"), body);
  if (step === "adjust") update({ handle: facts && { ...facts, frame } });
  if (reel === shownReel() && frame === state.frame) $("#picture").ariaBusy = false;
}

export function setUpViewer() {
  watch(
    () => state.clip.video,
    (video) => {
      originals = new Reel((index) => get("frame", { video, index }));
      styled($("#picture"), { ratio: state.clip.size[0] / state.clip.size[1] });
    },
  );
  watch(
    () => [previewed(), isDragging()],
    ([can, draft]) => {
      const { settings } = state;
      swapped = can && new Reel((index) => ask("swapped", { index, draft }, settings));
    },
  );
  watch(
    () => [state.frame, state.clip.video],
    ([frame]) => shownReel().has(frame) || paint($("#frame"), originals.nearest(frame)?.body),
  );
  const fetchExact = latest(showExact, $("#picture-error"));
  watch(
    () => [state.frame, state.clip.video, state.step, state.original, previewed(), isDragging(), state.online],
    () => {
      if (!["video", "adjust"].includes(state.step)) return;
      $("#picture").ariaBusy = true;
      if (shownReel().has(state.frame)) showExact();
      else fetchExact();
    },
  );
  watch(() => [state.clip.video, state.online], latest(readAhead));
  $("#original").onclick = () => update({ original: ($("#original").ariaPressed = !state.original) });
}
