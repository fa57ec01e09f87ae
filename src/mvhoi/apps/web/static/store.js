// The open project: what the page shows, saving it, and undo.

import { $ } from "./dom.js";
import { Offline, request } from "./net.js";

const POLL_MS = { busy: 400, idle: 3000 };
const ANSWER_MS = 20000;
const UNDO_STEPS = 200;

const query = new URLSearchParams(location.search);
export const path = `projects/${encodeURIComponent(query.get("project"))}`;

export const state = {
  server: null, // as it last answered
  settings: null, // the server's, under the unsaved changes and the draft
  draft: {}, // of a drag that has not ended
  clip: null, // the video's size and times
  step: query.get("step"),
  frame: 0,
  online: true,
};

// Changes wait here until the server has them, so that a closed tab loses none.
const unsaved = JSON.parse(localStorage.getItem(path)) ?? {};
const { undone, done } = JSON.parse(sessionStorage.getItem(path)) ?? { undone: [], done: [] };
const watchers = [];

export const same = (one, other) => JSON.stringify(one) === JSON.stringify(other);
export const isSaved = () => !Object.keys(unsaved).length;
export const isDragging = () => Object.keys(state.draft).length > 0;
export const history = () => ({ undo: done.length > 0, redo: undone.length > 0 });

/** Call `show` now, and whenever the JSON of what `read` gives has changed. */
export function watch(read, show) {
  let last = null;
  const check = () => {
    const value = read();
    const text = JSON.stringify(value);
    if (text === last) return;
    last = text;
    show(value);
  };
  watchers.push(check);
  check();
}

export function update(values = {}) {
  Object.assign(state, values);
  state.settings = { ...state.server?.settings, ...unsaved, ...state.draft };
  watchers.forEach((check) => check());
}

function unlessChanged(made, ...names) {
  return names.every((name) => same(state.settings[name], state.server.settings[name])) ? state.server[made] : null;
}

/** A name for the track, and one for the product, if it is current. */
export const track = () => unlessChanged("track", "video", "clicks", "start", "end");
export const product = () => unlessChanged("product", "photos", "shape");

/** Whatever watches `online` asks again once the server answers. */
async function reach(method, suffix, options) {
  try {
    return await request(method, path + suffix, options);
  } catch (error) {
    if (error instanceof Offline) update({ online: false });
    throw error;
  }
}

/** Ask about the settings as they are shown. */
export const ask = (what, query, json = state.settings) => reach("POST", `/${what}`, { query, json });
export const get = (what, query) => reach("GET", `/${what}`, { query });

let queue = Promise.resolve();

/** Requests that answer with the project go one by one, so that an old answer never follows a new one. */
function inTurn(work) {
  const result = queue.then(work);
  queue = result.catch(() => {});
  return result;
}

async function exchange(method, suffix, json) {
  return (await reach(method, suffix, { json, signal: AbortSignal.timeout(ANSWER_MS) })).body;
}

function remember() {
  if (isSaved()) localStorage.removeItem(path);
  else localStorage.setItem(path, JSON.stringify(unsaved));
}

async function save() {
  if (isSaved()) return;
  const sent = { ...unsaved };
  let server = state.server;
  try {
    server = await exchange("PATCH", "", sent);
    $("#save-error").textContent = "";
  } catch (error) {
    if (error.status !== 400) throw error;
    $("#save-error").textContent = `Not saved. ${error.message}`;
  }
  for (const name in sent) if (unsaved[name] === sent[name]) delete unsaved[name];
  remember();
  update({ server, online: true });
}

/** Send what is unsaved first, so that a job sees it. */
export function send(method, suffix) {
  return inTurn(async () => {
    await save();
    update({ server: await exchange(method, suffix), online: true });
  });
}

/** Gives the changes that would undo these. */
function apply(changes) {
  const current = { ...state.server.settings, ...unsaved };
  Object.assign(unsaved, changes);
  remember();
  inTurn(save);
  return Object.fromEntries(Object.keys(changes).map((name) => [name, current[name]]));
}

function settle() {
  sessionStorage.setItem(path, JSON.stringify({ undone, done: done.slice(-UNDO_STEPS) }));
  update({ draft: {} });
}

export function change(changes) {
  const before = apply(changes);
  if (!same(before, changes)) {
    done.push(before);
    undone.length = 0;
  }
  settle();
}

function travel(from, to) {
  if (from.length) to.push(apply(from.pop()));
  settle();
}

export const undo = () => travel(done, undone);
export const redo = () => travel(undone, done);
/** Undo a change that turned out to be of no use. */
export const retract = () => travel(done, []);
export const draft = (changes) => update({ draft: changes });
export const edited = (edits) => ({ edits: { ...state.settings.edits, ...edits } });

/** Follow the jobs and other tabs, and notice when the server is back. */
export function keepInStep() {
  let timer;
  const isBusy = () => !state.online || Object.values(state.server.jobs).some((job) => job.state === "running");
  const later = () => {
    clearTimeout(timer);
    timer = setTimeout(poll, isBusy() ? POLL_MS.busy : POLL_MS.idle);
  };
  const poll = async () => {
    await send("GET", "").catch((error) => {
      if (!(error instanceof Offline)) $("#save-error").textContent = error.message;
    });
    later();
  };
  watch(isBusy, later);
}
