// The requests that run, with what each uses and costs. A search looks through those in every state.

import { now } from "./api.js";
import { element } from "./dom.js";
import { bytes, counted, dollars, dotted, duration } from "./format.js";
import { ListPanel } from "./list.js";
import { aside, captioned, empty, meter, name, sentence, state, table } from "./widgets.js";

const STATES = { waiting: "waiting", placed: "starting", ready: "running", ended: "ended" };
const NEARLY_OVER_MILLISECONDS = 10 * 60 * 1000;
const COLUMNS = [
  ["Request", "lead", title],
  ["State", "status", condition],
  ["Node", "node", (request) => [request.node ? name(request.node) : none("None"), aside(needs(request))]],
  ["Scratch", "wide", scratch],
  ["Time left", "figure", timeLeft],
  ["Cost", "figure", ({ cost }) => (cost === null ? none("Unknown") : dollars(cost))],
];

export const requests = new ListPanel("requests", 3, {
  noun: "requests",
  item: "request",
  query: { limit: 10 },
  search: { label: "Search requests", hint: "Search id or team" },
  draw: (rows) => table(COLUMNS, rows, (request) => request.id),
  drawEmpty: () => empty("No requests are running", "A search also finds those that wait or have ended."),
});

// Whoever looks for a request doesn't know its state, so a new search widens the choice, and its end narrows it again.
const [search, choice] = ["input", "select"].map((control) => requests.section.querySelector(control));
let searched = "";
search.addEventListener("beforeinput", () => (searched = search.value));
search.addEventListener("input", () => {
  if (!search.value) choice.selectedIndex = 0;
  else if (!searched) choice.value = "";
  searched = search.value;
});

export function owner({ role, principal }) {
  return [name(role), principal && principal !== role && [" · ", name(principal)]].flat();
}

/** The reason of one that simply runs is how its node was chosen, which that node's row says. */
function title(request) {
  const reason = request.growth_reason ?? (request.state !== "ready" && request.reason);
  return [name(request.id), aside(owner(request)), reason && aside(sentence(reason, request.id, request.role))];
}

function none(text) {
  return element("span.muted", {}, text);
}

function needs({ cores, gpus, ram_bytes: ram }) {
  return dotted(counted(cores, "core"), gpus && counted(gpus, "GPU"), ram && bytes(ram));
}

function condition(request) {
  const since = (time) => duration(now() - Date.parse(time));
  const { ended_at: ended, ready_at: ready, created_at: created } = request;
  const when = ended ? `${since(ended)} ago` : `for ${since(ready ?? created)}`;
  const exit = request.exit_status !== null && `exit ${request.exit_status}`;
  return [state(request.state, STATES[request.state]), aside(dotted(when, exit))];
}

function scratch(request) {
  const { scratch_bytes: promised, wanted_scratch_bytes: wanted, ended_at: ended } = request;
  const used = ended ? request.scratch_peak_bytes : request.scratch_used_bytes;
  if (!promised) return used ? captioned(bytes(used), "none promised") : none("None promised");
  if (used === null) return captioned(bytes(promised), request.ready_at ? "use not reported" : "asked for");
  const more = ended ? "at its peak" : wanted && `growing to ${bytes(wanted)}`;
  return captioned(`${bytes(used)} of ${bytes(promised)}`, more, meter(used, { limit: promised }));
}

function timeLeft({ ended_at: ended, expires_at: expires, time_limit: limit }) {
  if (ended) return none("None");
  if (limit === null) return none("No limit");
  if (!expires) return [duration(1000 * limit), aside("once it runs")];
  const left = Date.parse(expires) - now();
  const figure = element(left < NEARLY_OVER_MILLISECONDS ? "strong.warned" : "span", {}, duration(left));
  return [figure, aside(`of ${duration(1000 * limit)}`)];
}
