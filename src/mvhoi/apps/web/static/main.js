// The address names a project, or else the list of projects shows.

import { $, all, icon } from "./dom.js";
import { showEditor } from "./editor.js";
import { showHome } from "./home.js";

for (const each of all("[data-icon]")) each.prepend(icon(each.dataset.icon));
addEventListener("hashchange", () => location.reload());

if (new URLSearchParams(location.search).has("project")) {
  showEditor().catch((error) => {
    $("#editor").hidden = true;
    showHome(error);
  });
} else {
  showHome();
}
