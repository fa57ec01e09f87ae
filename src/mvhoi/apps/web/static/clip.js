// The project's video: its facts, its time range, and replacing it.

import { chooser } from "./chooser.js";
import { $, counted, fileName } from "./dom.js";
import { numberField } from "./fields.js";
import { latest, upload } from "./net.js";
import { change, edited, get, path, state, update, watch } from "./store.js";

const TOLERANCE = 1e-4; // Seconds, as the server has it.

export const lastFrame = () => state.clip.seconds.length - 1;

export function timeOf(frame) {
  const seconds = state.clip.seconds[Math.min(frame, lastFrame())];
  return `${Math.floor(seconds / 60)}:${(seconds % 60).toFixed(2).padStart(5, "0")}`;
}

export const placeOf = (frame) => `${timeOf(frame)} · frame ${frame}`;

/** The first and the last frame that are swapped. */
export function span({ start, end } = state.settings) {
  const before = (time) => state.clip.seconds.findLastIndex((seconds) => seconds < time - TOLERANCE);
  return [start === null ? 0 : before(start) + 1, end === null ? lastFrame() : before(end)];
}

/** The start and the end, in seconds, of a span of frames. */
export function timesOf(first, last) {
  const at = (frame) => Math.floor(1000 * state.clip.seconds[frame] + 1e-6) / 1000;
  return { start: first ? at(first) : null, end: last < lastFrame() ? at(last + 1) : null };
}

export async function loadClip() {
  const { video } = state.settings;
  if (video === state.clip?.video) return;
  const { body } = await get("video", { video });
  update({ clip: { ...body, video }, frame: state.settings.clicks[0]?.frame ?? 0 });
}

function timeField(label, name, placeholder) {
  return numberField({
    label,
    unit: "seconds",
    limits: [0, 7200],
    placeholder,
    read: () => state.settings[name],
    write: (value) => ({ [name]: value }),
    check: (value) => {
      const [first, last] = span({ ...state.settings, [name]: value });
      return first > last && `No frame would be left. The video's last is at ${timeOf(lastFrame())}.`;
    },
  });
}

export function setUpClip() {
  watch(() => [state.settings.video, state.online], latest(loadClip, $("#picture-error")));
  watch(
    () => state.clip.video,
    (video) => {
      const { size, rate, notes, seconds } = state.clip;
      const facts = `${size.join("×")} · ${counted(seconds.length, "frame")} · ${Number(rate.toFixed(2))} a second.`;
      $("#video-name").textContent = fileName(video);
      $("#video-facts").textContent = [facts, ...notes].join(" ");
    },
  );
  $("#range-fields").append(timeField("Start", "start", "start"), timeField("End", "end", "end"));
  watch(span, ([first, last]) => {
    $("#range-frames").textContent = `Frames ${first} to ${last} are swapped. The result has the whole video.`;
  });
  chooser($("#other-video"), async (file, transfer) => {
    const { file: video } = await upload(`${path}/files`, { kind: "video" }, file, transfer);
    if (video === state.settings.video) return;
    change({ video, clicks: [], start: null, end: null, ...edited({ keyframes: [], matte: null, plate: null }) });
  });
}
