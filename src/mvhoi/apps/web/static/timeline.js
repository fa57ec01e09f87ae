// The one timeline: the playhead, the range, and the marks of clicks, keyframes and problems.

import { lastFrame, placeOf, span, timesOf } from "./clip.js";
import { $, clamp, element, refill, styled } from "./dom.js";
import { clickedFrames } from "./marking.js";
import { setUpPlayback } from "./playback.js";
import { shownResult } from "./results.js";
import { change, draft, state, update, watch } from "./store.js";
import { sentence } from "./verdict.js";
import { previewed } from "./viewer.js";

const PROBLEM_LANES = 3;

const share = (frame) => clamp(frame / (lastFrame() || 1), 0, 1);
const goTo = (frame) => update({ frame: clamp(frame, 0, lastFrame()), playing: false });

function marks() {
  const judged = state.step === "result" ? shownResult() : previewed() && state.judged;
  const problems = (judged?.problems ?? []).flatMap(({ frames, message, verdict }, place) =>
    frames.map(([first, last]) => ({ kind: "problem", label: sentence(message), first, last, verdict, place })),
  );
  const keyed = state.settings.edits.keyframes.map(({ frame }) => frame);
  return [
    ...problems,
    ...clickedFrames().map((first) => ({ kind: "click", label: `Clicks in frame ${first}`, first })),
    ...keyed.map((first) => ({ kind: "key", label: `Keyframe in frame ${first}`, first })),
  ];
}

function mark({ kind, label, first, last = first, verdict = "", place = 0 }) {
  const button = element("button", { className: kind, ariaLabel: label, title: label, onclick: () => goTo(first) });
  button.dataset.verdict = verdict;
  return styled(button, { from: share(first), to: share(last), lane: place % PROBLEM_LANES });
}

/** The picture follows the end that is being moved. */
function moveEnd(end, commit) {
  const [first, last] = span();
  const frame = end.id === "first" ? Math.min(end.valueAsNumber, last) : Math.max(end.valueAsNumber, first);
  commit(end.id === "first" ? timesOf((end.value = frame), last) : timesOf(first, (end.value = frame)));
  goTo(frame);
}

export function setUpTimeline() {
  const [playhead, ends] = [$("#playhead"), [$("#first"), $("#last")]];
  setUpPlayback();
  watch(lastFrame, (max) => [playhead, ...ends].forEach((input) => (input.max = max)));
  watch(
    () => [state.frame, state.clip.video],
    ([frame]) => {
      playhead.value = frame;
      playhead.ariaValueText = $("#time").textContent = placeOf(frame);
      styled($("#timeline"), { at: share(frame) });
    },
  );
  watch(
    () => [span(), state.clip.video],
    ([frames]) => {
      ends.forEach((end, place) => Object.assign(end, { value: frames[place], ariaValueText: placeOf(frames[place]) }));
      styled($("#timeline"), { first: share(frames[0]), last: share(frames[1]) });
    },
  );
  watch(
    () => [marks(), state.clip.video],
    ([each]) => refill($("#marks"), each.map(mark)),
  );
  playhead.oninput = () => goTo(playhead.valueAsNumber);
  $("#earlier").onclick = () => goTo(state.frame - 1);
  $("#later").onclick = () => goTo(state.frame + 1);
  for (const end of ends) {
    end.oninput = () => moveEnd(end, draft);
    end.onchange = () => moveEnd(end, change);
  }
}
