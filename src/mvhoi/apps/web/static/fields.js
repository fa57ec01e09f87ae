// The controls for numbers.

import { element, styled } from "./dom.js";
import { change, draft, watch } from "./store.js";

let made = 0;

/**
 * A box, with a slider if `slides` gives one's ends. `read` gives the value, and `write` the changes that set one.
 * With a `placeholder` the box may be empty, which is null. `check` may give a reason to refuse a value.
 */
export function numberField({ label, unit, limits, slides, step, rest, placeholder = "", read, write, check }) {
  const [min, max] = limits;
  const id = `field-${++made}`;
  const box = element("input", { id, type: "number", step: "any", min, max, placeholder });
  const error = element("p", { id: `${id}-error`, className: "error", role: "alert" });
  const slider = slides && element("input", { type: "range", min: slides[0], max: slides[1], step, ariaLabel: label });
  box.setAttribute("aria-describedby", error.id);

  function refuse(why) {
    error.textContent = why || "";
    box.ariaInvalid = Boolean(why);
    return why;
  }

  box.onchange = () => {
    const value = box.value === "" ? null : box.valueAsNumber;
    const isFit = box.validity.valid && (value !== null || placeholder);
    if (!refuse(isFit ? check?.(value) : `Enter a number from ${min} to ${max}.`)) change(write(value));
  };
  if (slider) {
    slider.oninput = () => draft(write(slider.valueAsNumber));
    slider.onchange = () => change(write(slider.valueAsNumber));
    slider.ondblclick = () => change(write(rest));
    slider.title = "Double-click to reset";
  }
  watch(read, (value) => {
    box.value = value === null ? "" : Number(value.toFixed(step >= 1 ? 1 : 3));
    refuse();
    if (!slider) return;
    slider.value = value;
    const [from, to] = [rest, slider.valueAsNumber].map((it) => (it - slides[0]) / (slides[1] - slides[0]));
    styled(slider, { from: Math.min(from, to), to: Math.max(from, to) });
  });
  const name = element("label", { htmlFor: id }, label, unit && element("span", { className: "hint" }, ` ${unit}`));
  return element("div", { className: "field" }, name, slider, box, error);
}
