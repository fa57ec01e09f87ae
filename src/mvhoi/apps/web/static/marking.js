// Pointing out the old object, and showing its mask.

import { placeOf, span } from "./clip.js";
import { $, counted, element, paint, refill, removeButton } from "./dom.js";
import { latest } from "./net.js";
import { onClicks, showDots } from "./pointing.js";
import { Reel } from "./reel.js";
import { ask, change, isDragging, retract, same, state, track, update, watch } from "./store.js";

const REST_MS = 250; // After the playhead stops, until the server prepares that frame for a click.

export let masks;
let added = null; // The clicks, just after one was added.

const clicksIn = (frame) => state.settings.clicks.filter((click) => click.frame === frame);
const keepClicks = (test) => change({ clicks: state.settings.clicks.filter(test) });
const footage = () => JSON.stringify([state.settings.video, state.settings.start, state.settings.end]);
const heldFrame = () => (state.held?.footage === footage() ? state.held.frame : undefined);
const isFinding = () => !state.settings.clicks.length && !track();
const hasMask = (frame) => Boolean(track()) || (isFinding() ? frame === heldFrame() : clicksIn(frame).length > 0);

export const clickedFrames = () => [...new Set(state.settings.clicks.map(({ frame }) => frame))].sort((a, b) => a - b);

async function findHeld() {
  const isLoaded = state.clip.video === state.settings.video;
  if (!isLoaded || !isFinding() || heldFrame() !== undefined || isDragging()) return;
  const [asked, frame] = [footage(), state.frame];
  try {
    await showRough(); // Looking through the whole video takes some seconds.
    const { body } = await ask("held");
    const isUndisturbed = isFinding() && state.frame === frame && asked === footage() && !state.playing;
    update({ held: { footage: asked, frame: body.frame }, ...(isUndisturbed && { frame: body.frame }) });
  } catch (error) {
    if (error.status) update({ held: { footage: asked, frame: null, why: error.message } });
  }
}

async function showRough() {
  const [reel, { frame }] = [masks, state];
  const { body } = await ask("mask", { index: frame, rough: true });
  const isFinal = hasMask(frame) && reel.has(frame);
  if (body && reel === masks && frame === state.frame && !isFinal) await paint($("#mask"), body);
}

async function showMask() {
  const [reel, { frame }] = [masks, state];
  const isCurrent = () => reel === masks && frame === state.frame;
  try {
    const { body } = await reel.get(frame);
    if (isCurrent()) await paint($("#mask"), body);
  } catch (error) {
    if (!error.status || !isCurrent()) return;
    const isLastClick = same(added, state.settings.clicks);
    $("#mark-error").textContent = isLastClick ? `That click was taken back. ${error.message}` : error.message;
    paint($("#mask"), null);
    added = null;
    if (isLastClick) retract();
  }
  if (isCurrent()) $("#mask").ariaBusy = false;
}

function status() {
  if (track()) return "Tracked. Scrub to check the mask.";
  if (!isFinding()) return hasMask(state.frame) ? "Marked by your clicks." : "This frame gets its mask in the preview.";
  if (heldFrame() === undefined) return "Finding the held object…";
  return state.held.why ?? `The held object is marked in frame ${heldFrame()}.`;
}

function clickRow(frame) {
  const [first, last] = span();
  const outside = frame < first || frame > last ? ", outside the range: tracking runs from here" : "";
  const count = element("span", { className: "hint" }, counted(clicksIn(frame).length, "click") + outside);
  const show = element("button", { className: "row", onclick: () => update({ frame }) }, placeOf(frame), count);
  const clear = () => keepClicks((click) => click.frame !== frame);
  return element("li", {}, show, removeButton(`Remove the clicks in frame ${frame}`, clear));
}

export function setUpMarking() {
  const [fetchRough, fetchMask] = [latest(showRough), latest(showMask)];
  const encode = latest(() => ask("encode", { index: state.frame }));
  const marked = () => [footage(), state.settings.clicks, track(), heldFrame()];
  let resting;

  onClicks(
    $("#picture"),
    "mark",
    () => state.step === "video" && state.clip.size,
    (click) => {
      $("#mark-error").textContent = "";
      change({ clicks: (added = [...state.settings.clicks, { ...click, frame: state.frame }]) });
    },
  );
  watch(marked, () => {
    masks = new Reel(async (index) => (hasMask(index) ? ask("mask", { index }) : {}));
  });
  watch(() => [footage(), state.clip.video, isFinding(), state.online, isDragging()], latest(findHeld));
  watch(
    () => [state.frame, state.settings.video],
    ([frame]) => {
      $("#mark-error").textContent = "";
      if (!masks.has(frame)) paint($("#mask"), null);
    },
  );
  watch(
    () => [marked(), state.frame, state.step, state.online, state.playing],
    () => {
      clearTimeout(resting);
      if (state.step !== "video") return;
      if (!state.playing) resting = setTimeout(encode, REST_MS);
      $("#mask").ariaBusy = true;
      if (masks.has(state.frame) || !hasMask(state.frame)) showMask();
      else if (track() || isFinding()) fetchMask();
      else fetchRough().then(fetchMask);
    },
  );
  watch(
    () => [clicksIn(state.frame), state.clip.size],
    ([clicks, size]) => showDots($("#dots"), clicks, size, (gone) => keepClicks((click) => !same(click, gone))),
  );
  watch(
    () => [state.settings.clicks, span(), state.clip.video],
    () => refill($("#clicks"), clickedFrames().map(clickRow)),
  );
  watch(status, (text) => ($("#mark-status").textContent = text));
}
