// The new product by itself, to be checked from every side.

import { $, clamp, paint } from "./dom.js";
import { latest } from "./net.js";
import { AROUND } from "./photos.js";
import { onArrows, onDrag, placeIn } from "./pointing.js";
import { ask, product, state, watch } from "./store.js";

const DRAG_DEGREES = 240; // For a drag across the whole picture.
const KEY_DEGREES = 15;

export function setUpTurntable() {
  const table = $("#turntable");
  let view = { azimuth: 0, elevation: 10 };

  const draw = latest(async () => {
    if (!product() || state.step !== "product") return;
    const { azimuth } = view;
    await paint(table.firstElementChild, (await ask("turntable", view)).body);
    $("#turntable-side").textContent = `Drag to turn · ${AROUND[Math.round(azimuth / 45) % AROUND.length]}`;
  }, $("#turntable-error"));

  function turn(from, right, down) {
    view = { azimuth: (((from.azimuth - right) % 360) + 360) % 360, elevation: clamp(from.elevation + down, -90, 90) };
    draw();
  }

  onDrag(table, (first) => {
    const [from, [x, y]] = [view, placeIn(table, first)];
    return (event) => turn(from, ...placeIn(table, event).map((share, axis) => DRAG_DEGREES * (share - [x, y][axis])));
  });
  onArrows(table, product, (steps) => turn(view, ...steps.map((step) => KEY_DEGREES * Math.sign(step))));
  watch(() => [product(), state.step, state.online], draw);
  watch(
    () => [product(), state.settings.photos.length, state.server.jobs.product?.state],
    ([built, count, job]) => {
      const unbuilt = !job || job === "running" || job === "done" ? "Building the product…" : "It is not built yet.";
      $("#no-product").textContent = count && !built ? unbuilt : "";
      table.classList.toggle("old", !built);
      table.hidden = $("#turntable-side").hidden = !count;
    },
  );
}
