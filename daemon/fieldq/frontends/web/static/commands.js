// The commands that wait for a person, and that person's decision.

import { byId, count, el, fill, pager, say, sentence } from "./dom.js";

const SETTLES = "This is recorded, and the write is not sent again. Commands that are held behind it then go to the device.";

/** The button, the question, and what follows from it. */
const DECISIONS = {
  executed: ["It ran", "Have you checked that this write ran?", SETTLES],
  not_executed: ["It did not run", "Have you checked that this write did not run?", SETTLES],
  release: ["Send it", "Send this command now?", "Its age is unknown. It goes to the device, and the machine may move."],
  cancel: ["Cancel it", "Cancel this command?", "It is never sent. Commands that wait behind it then go to the device."],
};

const dialog = byId("confirm");
const form = dialog.querySelector("form");
let listed = [];
let mayResolve = false;
let asked = null;

export function showWaiting({ count: total, commands }, canResolve) {
  listed = commands;
  mayResolve = canResolve;
  byId("waiting").hidden = !total;
  byId("read-only").hidden = canResolve;
  const rest = total > commands.length ? `; these are the oldest ${commands.length}` : "";
  say(byId("waiting-title"), `${count(total, "command")} wait${total === 1 ? "s" : ""} for a person${rest}`);
  showCommands(commands);
}

function describe(command) {
  const unlisted = command.write_count - command.writes.length;
  const writes = command.writes.join(", ") + (unlisted ? ` and ${unlisted} more` : "");
  const progress = command.write_count > 1 && ` · ${command.writes_done} of ${command.write_count} writes done`;
  return el(
    "div",
    el(
      "div.title",
      el("b", command.device),
      el("code", command.action ? `${command.action}: ${writes}` : writes),
      el("span.badge.bad", command.state === "unknown" ? "Outcome unknown" : "Held"),
    ),
    sentence(command.detail),
    el(
      "p.sentence.dim",
      "Key ", el("bdi", command.key), ` · asked ${new Date(command.asked).toLocaleString()}`,
      command.by && " by ", command.by && el("bdi", command.by), progress,
    ),
  );
}

function choices({ state, error }) {
  if (state === "unknown") return ["executed", "not_executed"];
  return error === "AgeUnknown" ? ["release", "cancel"] : ["cancel"];
}

const showCommands = pager(byId("commands"), byId("more-commands"), 3, (command) => {
  const buttons = choices(command).map((value) => Object.assign(el("button", DECISIONS[value][0]), { value }));
  const item = el("li", describe(command), mayResolve && el("div.buttons", ...buttons));
  item.dataset.key = command.key;
  return item;
});

byId("commands").onclick = ({ target }) => {
  if (!target.matches("button")) return;
  const command = listed.find(({ key }) => key === target.closest("li").dataset.key);
  const [label, question, consequence] = DECISIONS[target.value];
  asked = { key: command.key, decision: target.value };
  say(byId("question"), question);
  const others = command.queued && ` Queued for this device: ${count(command.queued, "command")}.`;
  say(byId("consequence"), consequence + (others || ""));
  say(byId("decide"), `Confirm: ${label.toLowerCase()}`);
  say(byId("refusal"), "");
  fill(byId("subject"), [describe(command)]);
  dialog.showModal();
};

byId("dismiss").onclick = () => dialog.close();

// The page may stay open on a shared screen, so the token is not kept.
dialog.onclose = () => {
  form.elements.token.value = form.elements.note.value = "";
};

form.onsubmit = async (event) => {
  event.preventDefault();
  const sent = asked;
  byId("decide").disabled = true;
  const refusal = await send(sent, form.elements);
  byId("decide").disabled = false;
  if (sent !== asked) return;
  if (refusal) say(byId("refusal"), refusal);
  else dialog.close();
};

/** Returns why the decision was not taken, or null. */
async function send(decision, { token, by, note }) {
  // A header holds bytes, not text.
  const bytes = String.fromCharCode(...new TextEncoder().encode(token.value.trim()));
  try {
    const response = await fetch("resolve", {
      method: "POST",
      headers: { "Authorization": `Bearer ${bytes}`, "Content-Type": "application/json" },
      body: JSON.stringify({ ...decision, by: by.value.trim() || null, note: note.value.trim() || null }),
      signal: AbortSignal.timeout(15e3),
    });
    if (response.ok) return null;
    const json = response.headers.get("Content-Type")?.includes("json");
    return json ? (await response.json()).detail : await response.text();
  } catch {
    return "The gateway did not answer, so the decision may or may not be recorded. It is safe to confirm again.";
  }
}
