// The controls that act on the whole clip, and the preview's verdict.

import { chooser } from "./chooser.js";
import { $, element, fileName, refill, removeButton } from "./dom.js";
import { numberField } from "./fields.js";
import { latest, upload } from "./net.js";
import { ask, change, edited, isDragging, path, product, state, track, update, watch } from "./store.js";
import { showVerdict } from "./verdict.js";
import { previewed } from "./viewer.js";

const PLACEMENT = {
  scale: { label: "Size", limits: [0.1, 5], slides: [0.5, 2], step: 0.01, rest: 1 },
  turn: { label: "Facing", unit: "°", limits: [-360, 360], slides: [-180, 180], step: 1, rest: 0 },
};
const LOOK = {
  exposure: { label: "Exposure", limits: [-4, 4], slides: [-2, 2], rest: 0 },
  warmth: { label: "Warmth", limits: [-1, 1], rest: 0 },
  tint: { label: "Tint", limits: [-1, 1], rest: 0 },
  saturation: { label: "Saturation", limits: [0, 2], rest: 1 },
  gloss: { label: "Gloss", limits: [0, 3], rest: 1 },
  shadow: { label: "Shadow", limits: [0, 2], rest: 1 },
};
const ELEMENTS = ["matte", "plate"];

function setUpFields() {
  for (const [name, field] of Object.entries(PLACEMENT)) {
    const access = { read: () => state.settings[name], write: (value) => ({ [name]: value }) };
    $("#placement-fields").append(numberField({ ...field, ...access }));
  }
  for (const [name, field] of Object.entries(LOOK)) {
    const access = { read: () => state.settings.edits[name], write: (value) => edited({ [name]: value }) };
    $("#look-fields").append(numberField({ slides: field.limits, step: 0.01, ...field, ...access }));
  }
}

function elementRow(kind) {
  const file = state.settings.edits[kind];
  const remove = removeButton(`Remove the ${kind}`, () => change(edited({ [kind]: null })));
  return file && element("li", {}, element("span", { className: "name" }, `${fileName(file)} is the ${kind}`), remove);
}

function setUpFiles() {
  for (const kind of ELEMENTS) {
    chooser($(`#${kind}`), async (given, transfer) => {
      const { file } = await upload(`${path}/files`, { kind }, given, transfer);
      change(edited({ [kind]: file }));
    });
  }
  watch(
    () => ELEMENTS.map((kind) => state.settings.edits[kind]),
    () => refill($("#elements"), ELEMENTS.map(elementRow)),
  );
  chooser($("#edits"), async (file, transfer) => {
    const { matte, plate } = state.settings.edits;
    change({ edits: { ...(await upload(`${path}/edits`, {}, file, transfer)), matte, plate } });
  });
  $("#save-edits").onclick = () => {
    const { edits } = state.settings;
    const beside = Object.fromEntries(ELEMENTS.map((kind) => [kind, edits[kind] && fileName(edits[kind])]));
    const href = URL.createObjectURL(new Blob([JSON.stringify({ ...edits, ...beside }, null, 1)]));
    element("a", { href, download: "edits.json" }).click();
  };
}

function whyNoPreview() {
  if (!state.settings.photos.length) return "Add photos of your product to see it in the hand.";
  if (!track()) {
    const isTracking = state.server.jobs.clip?.state === "running";
    return isTracking ? "Tracking the object…" : "Press Preview to see your product in the hand.";
  }
  return product() ? "" : "The product is not built yet.";
}

export function setUpAdjusting() {
  setUpFields();
  setUpFiles();
  const judge = latest(async () => {
    if (!isDragging()) update({ judged: previewed() && (await ask("verdict")).body });
  });
  watch(() => [previewed(), isDragging(), state.online], judge);
  watch(
    () => previewed() && state.judged,
    (judged) => showVerdict($("#verdict"), judged),
  );
  watch(whyNoPreview, (why) => ($("#no-preview").textContent = why));
}
