// The new product's photos: their sides and cut-outs, its shape and its height.

import { chooser } from "./chooser.js";
import { $, element, fileName, paint, refill, removeButton, styled } from "./dom.js";
import { numberField } from "./fields.js";
import { latest, upload } from "./net.js";
import { onClicks, showDots } from "./pointing.js";
import { ask, change, path, product, state, update, watch } from "./store.js";

export const AROUND = ["front", "front-right", "right", "back-right", "back", "back-left", "left", "front-left"];
const MOST_PHOTOS = 12;

const isWhole = ({ file }) => /\.(glb|gltf|obj|product)$/i.test(file);
const photos = () => state.settings.photos;
const cuttable = () => photos().filter((photo) => !isWhole(photo));
const selected = () => cuttable().find(({ file }) => file === state.photo) ?? cuttable()[0];
const rows = new Map(); // By file. A row outlives changes, so that an open menu stays open and stays its photo's.
const cutOuts = new Map(); // By file: the picture, and the clicks that it is of.
let shown = null; // The file and the size of the large cut-out.

function changePhoto(file, values) {
  change({ photos: photos().map((photo) => (photo.file === file ? { ...photo, ...values } : photo)) });
}

function makeRow(photo) {
  const { file } = photo;
  const name = fileName(file);
  const remove = removeButton(`Remove ${name}`, () => change({ photos: photos().filter((it) => it.file !== file) }));
  const title = element("span", { className: "name", title: name }, name);
  if (isWhole(photo)) return { item: element("li", {}, title, remove) };
  const canvas = element("canvas");
  const onclick = () => update({ photo: file });
  const button = element("button", { className: "thumbnail", ariaLabel: `Correct ${name}`, onclick }, canvas);
  const options = ["", ...AROUND, "top", "bottom"].map((side) => new Option(side, side));
  const side = element("select", { ariaLabel: `Side in ${name}` }, ...options);
  side.onchange = () => changePhoto(file, { side: side.value || null });
  return { item: element("li", {}, button, element("div", {}, title, side), remove), canvas, button, side };
}

function showSides() {
  for (const [place, { file, side }] of cuttable().entries()) {
    const found = !side && product() && state.server.sides[place];
    const row = rows.get(file);
    row.side.options[0].text = found ? `${found} (found)` : "Find the side";
    row.side.value = side ?? "";
    row.button.ariaPressed = file === selected().file;
  }
}

async function showSelected() {
  const { file, clicks } = selected() ?? {};
  const canvas = $("#cut-out canvas");
  await paint(canvas, cutOuts.get(file)?.picture);
  if (file !== selected()?.file) return;
  shown = cutOuts.has(file) ? { file, size: [canvas.width, canvas.height] } : null;
  styled($("#cut-out"), { ratio: canvas.width / canvas.height });
  $("#cut-out").ariaBusy = cutOuts.get(file)?.clicks !== JSON.stringify(clicks);
  const remove = (gone) => changePhoto(file, { clicks: clicks.filter((click) => click !== gone) });
  showDots($("#cut-dots"), shown ? clicks : [], [canvas.width, canvas.height], remove);
}

/** One at a time, the selected one first, which leaves the browser's connections free. */
async function fetchCutOuts() {
  const isOld = (photo) => photo && cutOuts.get(photo.file)?.clicks !== JSON.stringify(photo.clicks);
  for (let photo; (photo = [selected(), ...cuttable()].find(isOld)); ) {
    const { body } = await ask("cut-out", { index: photos().indexOf(photo) });
    cutOuts.set(photo.file, { picture: body, clicks: JSON.stringify(photo.clicks) });
    await Promise.all([paint(rows.get(photo.file).canvas, body), showSelected()]);
  }
}

async function addPhoto(given, transfer) {
  if (cuttable().length >= MOST_PHOTOS && !isWhole({ file: given.name })) {
    throw new Error(`A product has at most ${MOST_PHOTOS} photos.`);
  }
  const { file } = await upload(`${path}/files`, { kind: "photo" }, given, transfer);
  const photo = { file, side: null, clicks: [] };
  if (!photos().some((it) => it.file === file)) change({ photos: isWhole(photo) ? [photo] : [...cuttable(), photo] });
}

export function setUpPhotos() {
  const refresh = latest(fetchCutOuts, $("#cut-error"));
  chooser($("#more-photos"), addPhoto, $(".pair"));
  $("#first-photos").onclick = () => $("#more-photos input").click();
  watch(
    () => photos().map(({ file }) => file),
    (files) => {
      for (const photo of photos()) if (!rows.has(photo.file)) rows.set(photo.file, makeRow(photo));
      refill($("#photos"), files.map((file) => rows.get(file).item));
      $("#cut-figure").hidden = $("#cut-tools").hidden = !cuttable().length;
      $("#first-photos").hidden = files.length > 0;
      $("#shape").disabled = photos().some(isWhole);
    },
  );
  watch(() => [photos(), product(), selected()], showSides);
  watch(
    () => [photos(), selected(), state.online],
    () => showSelected().then(refresh),
  );
  onClicks(
    $("#cut-out"),
    "cut",
    () => shown?.file === selected()?.file && shown?.size,
    (click) => changePhoto(shown.file, { clicks: [...selected().clicks, { ...click, frame: 0 }] }),
  );

  $("#shape").onchange = ({ target }) => change({ shape: target.value || null });
  watch(
    () => state.settings.shape,
    (shape) => ($("#shape").value = shape ?? ""),
  );
  $("#height-field").append(
    numberField({
      label: "Real height",
      unit: "cm",
      limits: [0.5, 100],
      placeholder: "guess",
      read: () => state.settings.height && 100 * state.settings.height,
      write: (centimetres) => ({ height: centimetres && centimetres / 100 }),
    }),
  );
}
