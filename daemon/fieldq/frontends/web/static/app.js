// The connection to the daemon, and which device is in view.

import { showWaiting } from "./commands.js";
import { showDevice } from "./device.js";
import { byId, duration, say } from "./dom.js";
import { showPlant, worstFirst } from "./plant.js";

const SILENT_MS = 4e3;
const GIVE_UP_MS = 15e3;
const RETRY_MS = 2e3;

const state = { plant: null, gateway: null, waiting: null, devices: new Map(), age_s: 0 };
let socket = null;
let askedFor = null;
let triedAt = 0;
let heardAt = null;
let refusal = "";

function connect() {
  const url = new URL("live", location.href);
  url.protocol = url.protocol.replace("http", "ws");
  if (socket) {
    socket.onclose = null;
    socket.close();
  }
  socket = new WebSocket(url);
  askedFor = null;
  triedAt = performance.now();
  socket.onmessage = ({ data }) => {
    take(JSON.parse(data));
    socket.send("next");
  };
  socket.onclose = ({ reason }) => {
    refusal = reason;
    showLink();
  };
}

function take({ devices, focus, ...parts }) {
  if (parts.plant) state.devices.clear();
  for (const row of devices) state.devices.set(row.name, row);
  Object.assign(state, parts);
  heardAt = performance.now();
  document.querySelector("main").hidden = false;
  say(byId("gateway"), state.plant.gateway);
  byId("detail").hidden = !focus;
  if (focus) showDevice(focus);
  if (parts.waiting) showWaiting(state.waiting, state.plant.can_resolve);
  if (devices.length || parts.gateway) showDevices();
  showLink();
}

/** The device in the address, or else the worst one. */
function showDevices() {
  const rows = worstFirst(state.devices);
  const chosen = new URLSearchParams(location.hash.slice(1)).get("device");
  const focus = state.devices.has(chosen) ? chosen : rows[0]?.name;
  document.body.classList.toggle("chosen", focus === chosen);
  if (focus && focus !== askedFor && socket.readyState === WebSocket.OPEN) {
    socket.send(`focus ${focus}`);
    askedFor = focus;
  }
  showPlant({ rows, focus, name: state.plant.gateway, gateway: state.gateway, waiting: state.waiting });
}

function showLink() {
  const silentMs = performance.now() - (heardAt ?? 0);
  const open = socket.readyState === WebSocket.OPEN && heardAt > triedAt;
  let problem = "";
  if (heardAt === null) {
    if (refusal || silentMs > SILENT_MS) problem = refusal || "The gateway does not answer. Trying again.";
    else return;
  } else if (!open || silentMs > SILENT_MS) {
    const since = new Date(Date.now() - silentMs).toLocaleTimeString();
    problem = `Connection lost. These figures are stale: they are from ${since}. ${refusal || "Trying again."}`;
  } else if (state.age_s > 2 * state.plant.interval_s + 5) {
    problem = `These figures are stale: the gateway has measured nothing for ${duration(state.age_s * 1e3)}.`;
  }
  document.body.classList.toggle("stale", problem !== "");
  if (problem) document.title = "Stale · fieldq";
  byId("stale").hidden = !problem;
  say(byId("stale"), problem);
  byId("link").className = `badge ${problem ? "bad" : "good"}`;
  say(byId("link"), problem ? "Not live" : "Live");
}

setInterval(() => {
  const quietMs = performance.now() - Math.max(triedAt, heardAt);
  if (quietMs > (socket.readyState === WebSocket.CLOSED ? RETRY_MS : GIVE_UP_MS)) connect();
  showLink();
}, 500);

addEventListener("hashchange", () => state.plant && showDevices());
connect();
