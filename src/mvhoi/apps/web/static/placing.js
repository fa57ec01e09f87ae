// Keyframes: moving, turning and sizing the product on the picture, or by numbers.

import { placeOf } from "./clip.js";
import { $, chosen, clamp, element, refill, removeButton, styled } from "./dom.js";
import { numberField } from "./fields.js";
import { onArrows, onDrag, placeIn } from "./pointing.js";
import { composed } from "./rotation.js";
import { change, draft, edited, state, update, watch } from "./store.js";
import { previewed } from "./viewer.js";

const AT_REST = { offset: [0, 0], nearer: 0, rotation: [0, 0, 0], scale: 1 };
const SCALES = [0.1, 5];
const DEGREES_PER_RADIUS = 60;
const ZOOMED_RADIUS = 0.3; // Of the picture's longer side, before it is enlarged.

const keyframes = () => state.settings.edits.keyframes;
const handle = () => state.step === "adjust" && previewed() && state.handle?.frame === state.frame && state.handle;
const currentKey = () => keyframes().find(({ frame }) => frame === state.frame) ?? (handle() || {}).key;
const rounded = (value) => (Array.isArray(value) ? value.map(rounded) : Number(value.toFixed(3)) + 0);

function withKey(key, values) {
  const entries = Object.entries({ ...key, ...values }).map(([name, value]) => [name, rounded(value)]);
  const others = keyframes().filter(({ frame }) => frame !== key.frame);
  return edited({ keyframes: [...others, Object.fromEntries(entries)].sort((a, b) => a.frame - b.frame) });
}

/** Where the product is. It follows a drag at once, ahead of the picture. */
function ring() {
  if (!handle()) return null;
  const [{ centre, radius, key: drawn }, key] = [handle(), currentKey()];
  const moved = centre.map((value, axis) => value + key.offset[axis] - drawn.offset[axis]);
  return { centre: moved, radius: (radius * key.scale) / drawn.scale };
}

const moved = (key, steps) => ({ offset: key.offset.map((value, axis) => value + steps[axis]) });
const turned = (key, [right, down]) => ({ rotation: composed(key.rotation, [down, right, 0]) });

function beginDrag(first) {
  if (!handle()) return null;
  const [key, { centre, radius }] = [currentKey(), ring()];
  const fromCentre = (event) => placeIn($("#picture"), event).map((at, i) => at * state.clip.size[i] - centre[i]);
  const [grip, from] = [first.target.closest("[data-grip]")?.dataset.grip ?? chosen("drag"), fromCentre(first)];
  const bearing = ([x, y]) => (Math.atan2(-y, x) * 180) / Math.PI;
  return (event, isLast) => {
    const to = fromCentre(event);
    const steps = to.map((value, axis) => value - from[axis]);
    const values = {
      move: () => moved(key, steps),
      turn: () => turned(key, steps.map((step) => (DEGREES_PER_RADIUS * step) / radius)),
      roll: () => ({ rotation: composed(key.rotation, [0, 0, bearing(to) - bearing(from)]) }),
      size: () => ({ scale: clamp((key.scale * Math.hypot(...to)) / Math.hypot(...from), ...SCALES) }),
    }[grip]();
    (isLast ? change : draft)(withKey(key, values));
  };
}

function keyField(label, unit, name, axis, reach) {
  const part = (value) => (axis === null ? value : value[axis]);
  const ranges = reach ? { limits: [-20 * reach, 20 * reach], slides: [-reach, reach], step: 1 } : {};
  return numberField({
    ...{ label, unit, limits: SCALES, slides: [0.5, 2], step: 0.01, ...ranges },
    rest: part(AT_REST[name]),
    read: () => part((currentKey() ?? AT_REST)[name]),
    write: (value) => withKey(currentKey(), { [name]: axis === null ? value : currentKey()[name].with(axis, value) }),
  });
}

function keyRow({ frame }) {
  const remove = () => change(edited({ keyframes: keyframes().filter((key) => key.frame !== frame) }));
  const show = element("button", { className: "row", onclick: () => update({ frame }) }, placeOf(frame));
  return element("li", {}, show, removeButton(`Remove the keyframe in frame ${frame}`, remove));
}

/** It follows the product from frame to frame, but holds still in a drag. */
function showZoom([isOn]) {
  if (isOn && !ring()) return;
  const [width, height] = state.clip.size;
  const { centre, radius } = isOn ? ring() : { centre: [width / 2, height / 2], radius: Infinity };
  const zoom = clamp((ZOOMED_RADIUS * Math.max(width, height)) / radius, isOn ? 2 : 1, 5);
  styled($("#picture"), { zoom, across: centre[0] / width, down: centre[1] / height });
}

export function setUpPlacing() {
  onDrag($("#picture"), beginDrag);
  onArrows($("#picture"), handle, (steps) => {
    change(withKey(currentKey(), (chosen("drag") === "move" ? moved : turned)(currentKey(), steps)));
  });
  watch(ring, (now) => {
    const [width, height] = state.clip.size;
    $("#ring").hidden = !now;
    if (now) styled($("#ring"), { x: now.centre[0] / width, y: now.centre[1] / height, radius: now.radius / width });
  });
  $("#zoom").onclick = () => update({ zoom: ($("#zoom").ariaPressed = !state.zoom) });
  watch(() => [Boolean(state.zoom && state.step === "adjust" && previewed()), state.handle?.frame], showZoom);

  $("#keyframe-fields").append(
    keyField("Right", "px", "offset", 0, 100),
    keyField("Down", "px", "offset", 1, 100),
    keyField("Nearer", "px", "nearer", null, 100),
    keyField("Pitch", "°", "rotation", 0, 180),
    keyField("Yaw", "°", "rotation", 1, 180),
    keyField("Roll", "°", "rotation", 2, 180),
    keyField("Scale", "", "scale", null),
  );
  $("#add-keyframe").onclick = () => change(withKey(currentKey(), {}));
  watch(
    () => !currentKey(),
    (isUnknown) => ($("#keyframe-fields").disabled = $("#add-keyframe").disabled = isUnknown),
  );
  watch(
    () => [keyframes().map(({ frame }) => frame), state.clip.video],
    () => refill($("#keyframes"), keyframes().map(keyRow)),
  );
}
