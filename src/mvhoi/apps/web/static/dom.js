// Making and finding elements. Text is only ever set as text.

export const $ = (selector) => document.querySelector(selector);
export const all = (selector) => [...document.querySelectorAll(selector)];
export const chosen = (name) => $(`input[name=${name}]:checked`).value;
export const fileName = (path) => path.split("/").pop();
export const counted = (count, thing) => `${count} ${thing}${count === 1 ? "" : "s"}`;
export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

export function icon(name) {
  const [svg, use] = ["svg", "use"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  use.setAttribute("href", `static/icons.svg#${name}`);
  svg.setAttribute("viewBox", "0 0 24 24");
  svg.setAttribute("aria-hidden", "true");
  svg.append(use);
  return svg;
}

export function removeButton(label, onclick) {
  return element("button", { className: "quiet", ariaLabel: label, title: label, onclick }, icon("remove"));
}

export function styled(target, variables) {
  for (const [name, value] of Object.entries(variables)) target.style.setProperty(`--${name}`, value);
  return target;
}

/** Replace a list's items. The keyboard's focus stays at its place in the list. */
export function refill(list, items) {
  const controls = () => [...list.querySelectorAll("button, a, select")];
  const place = controls().indexOf(document.activeElement);
  list.replaceChildren(...items.filter(Boolean));
  if (place >= 0) (controls()[place] ?? controls().at(-1) ?? list.closest("[tabindex]"))?.focus();
}

export function confirmed(question) {
  const dialog = $("dialog");
  $("#question").textContent = question;
  dialog.returnValue = "";
  dialog.onclick = ({ target }) => target.value && dialog.close(target.value);
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue === "delete")));
}

const lastAsked = new WeakMap();

/** Show a picture, or with none clear the canvas. A slow decoding never covers a later picture. */
export async function paint(canvas, blob, resizeHeight) {
  const order = lastAsked.get(canvas) ?? { asked: 0, shown: 0 };
  lastAsked.set(canvas, order);
  const number = ++order.asked;
  const bitmap = blob && (await createImageBitmap(blob, { resizeHeight, resizeQuality: "high" }));
  if (number < order.shown) return;
  order.shown = number;
  [canvas.width, canvas.height] = bitmap ? [bitmap.width, bitmap.height] : [1, 1];
  if (bitmap) canvas.getContext("2d").drawImage(bitmap, 0, 0);
  bitmap?.close();
}
