// A verdict and its problems, each of which leads to its first frame.

import { element, refill } from "./dom.js";
import { update } from "./store.js";

const HEADINGS = { good: "Good: no problem was found", check: "Check this before you use it", bad: "Not fit to use" };

export const sentence = (text) => `${text[0].toUpperCase()}${text.slice(1)}.`;

function problemRow({ frames, message, verdict }) {
  const [fault, remedy] = message.split(/; (.*)/);
  const onclick = () => frames.length && update({ frame: frames[0][0], playing: false });
  const advice = remedy && element("span", { className: "hint" }, sentence(remedy));
  const row = element("button", { className: "row", onclick }, sentence(fault), advice);
  row.dataset.verdict = verdict;
  return element("li", {}, row);
}

export function showVerdict(section, judged) {
  section.hidden = !judged;
  if (!judged) return;
  section.dataset.verdict = judged.verdict;
  const problems = element("ul", { className: "rows" }, ...judged.problems.map(problemRow));
  refill(section, [element("h2", {}, HEADINGS[judged.verdict]), problems]);
}
