// Playing: a result as a video, and anything else picture by picture, as fast as they come.

import { lastFrame, span } from "./clip.js";
import { $, icon } from "./dom.js";
import { masks } from "./marking.js";
import { shownResult } from "./results.js";
import { state, update, watch } from "./store.js";
import { shownReel } from "./viewer.js";

const video = $("#compared video");
let run = 0; // Counts starts and stops, so that an older loop ends.

const showsResult = () => state.step === "result" && shownResult();
const videoFrame = () => Math.floor(video.currentTime * shownResult().rate + 1e-3);

async function playPictures(own) {
  for (let due = performance.now(); ; ) {
    const [first, last] = span();
    const frame = state.frame >= first && state.frame < last ? state.frame + 1 : first;
    await Promise.all([shownReel().get(frame), state.step === "video" && masks.get(frame)]);
    due = Math.max(due + 1000 / state.clip.rate, performance.now());
    await new Promise((resolve) => setTimeout(resolve, due - performance.now()));
    if (own !== run) return;
    update({ frame });
  }
}

async function playVideo(own) {
  await video.play();
  while (own === run) {
    update({ frame: Math.min(videoFrame(), lastFrame()) });
    await new Promise(requestAnimationFrame);
  }
}

/** Never during another seek, which would show nothing until the hand stops. */
function seekVideo() {
  if (!showsResult() || state.playing || video.seeking || !video.readyState) return;
  const frame = Math.min(state.frame, shownResult().frames - 1);
  if (frame !== videoFrame()) video.currentTime = (frame + 0.5) / shownResult().rate;
}

export function setUpPlayback() {
  const toggle = () => update({ playing: !state.playing });
  $("#play").onclick = toggle;
  addEventListener("keydown", (event) => {
    if (event.key !== " " || !event.target.matches("body, #picture, [type=range]") || state.step === "product") return;
    event.preventDefault();
    toggle();
  });
  watch(
    () => [state.step, shownResult()?.time, state.online],
    () => update({ playing: false }),
  );
  watch(
    () => state.playing,
    (playing) => {
      const own = ++run;
      $("#play").replaceChildren(icon(playing ? "pause" : "play"));
      $("#play").ariaLabel = playing ? "Pause" : "Play";
      if (!playing) return video.pause();
      (showsResult() ? playVideo : playPictures)(own).catch(() => own === run && update({ playing: false }));
    },
  );
  watch(() => [state.frame, state.step, state.playing], seekVideo);
  video.onseeked = video.onloadeddata = seekVideo;
}
