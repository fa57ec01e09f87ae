// Clicks and drags on a picture, by pointer or by keyboard. Places are shares of its width and height.

import { chosen, clamp, element, icon, refill, styled } from "./dom.js";

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const AIM_STEP = 0.01;

export function placeIn(picture, { clientX, clientY }) {
  const { left, top, width, height } = picture.getBoundingClientRect();
  return [(clientX - left) / width, (clientY - top) / height];
}

/** `nudge` is given steps right and down: one, or ten with Shift. */
export function onArrows(picture, isActive, nudge) {
  picture.addEventListener("keydown", (event) => {
    if (!(event.key in ARROWS) || event.target !== picture || event.altKey || !isActive()) return;
    event.preventDefault();
    nudge(ARROWS[event.key].map((step) => step * (event.shiftKey ? 10 : 1)));
  });
}

/** `begin` is given the first event, and returns a function for each later one and whether it is the last. */
export function onDrag(picture, begin) {
  picture.addEventListener("pointerdown", (down) => {
    const follow = down.isPrimary && down.button === 0 && begin(down);
    if (!follow) return;
    let last = null;
    picture.setPointerCapture(down.pointerId);
    picture.onpointermove = (event) => event.isPrimary && follow((last = event), false);
    picture.onlostpointercapture = () => {
      picture.onpointermove = picture.onlostpointercapture = null;
      if (last) follow(last, true);
    };
  });
}

/** `take` is given a pixel of a picture of `size()`, and whether the `tool` adds. Alt or a right click flips it. */
export function onClicks(picture, tool, size, take) {
  const aim = picture.appendChild(element("span", { className: "aim", hidden: true }));
  let aimed = [0.5, 0.5];
  const click = (place, reversed) => {
    const [x, y] = size().map((side, axis) => clamp(Math.floor(place[axis] * side), 0, side - 1));
    take({ x, y, keep: (chosen(tool) === "add") !== reversed });
  };
  const moveAim = (steps) => {
    aimed = aimed.map((share, axis) => clamp(share + AIM_STEP * steps[axis], 0, 1));
    styled(aim, { x: aimed[0], y: aimed[1] }).hidden = false;
  };
  for (const type of ["click", "contextmenu"]) {
    picture.addEventListener(type, (event) => {
      if (!size() || event.target.closest(".dot")) return;
      event.preventDefault();
      click(placeIn(picture, event), event.altKey || type === "contextmenu");
    });
  }
  onArrows(picture, size, moveAim);
  picture.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && event.target === picture && size()) click(aimed, event.altKey);
  });
  picture.addEventListener("focus", () => size() && picture.matches(":focus-visible") && moveAim([0, 0]));
  picture.addEventListener("blur", () => (aim.hidden = true));
}

export function showDots(layer, clicks, [width, height], remove) {
  const dots = clicks.map((click) => {
    const label = `Take back the click that ${click.keep ? "adds" : "removes"} ${click.x}, ${click.y}`;
    const properties = { className: `dot ${click.keep ? "on" : "off"}`, ariaLabel: label, title: label };
    const dot = element("button", { ...properties, onclick: () => remove(click) }, icon(click.keep ? "plus" : "minus"));
    return styled(dot, { x: (click.x + 0.5) / width, y: (click.y + 0.5) / height });
  });
  refill(layer, dots);
}
