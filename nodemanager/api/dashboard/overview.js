// The whole fleet against its caps, and what needs attention.

import { pathOf } from "./api.js";
import { element, render } from "./dom.js";
import { RESOURCES, dollars, dotted, number, percent } from "./format.js";
import { sectionOf } from "./section.js";
import { aside, meter, sentence, state } from "./widgets.js";

const section = sectionOf("overview");
const place = document.getElementById("place");
const notices = document.getElementById("notices");

export const overview = {
  section,
  seconds: 2,
  mostRestSeconds: 2,
  patienceSeconds: 10,
  caps: {}, // as last heard
  path: () => pathOf("status"),
  show(status) {
    const { cluster, region, simulated, version, usage, caps, counts, problems, warnings } = status;
    this.caps = caps;
    document.title = dotted(problems.length && "Problem", simulated && "Simulated", cluster, "nodemanager");
    render(place, element("span", {}, "Cluster "), element("strong", {}, cluster), ` · ${region} · v${version}`);
    render(
      notices,
      simulated && notice("warning", "Simulated", "No node of this fleet is real, and nothing is billed."),
      problems.map((text) => notice("problem", "Problem", text)),
      warnings.map((text) => notice("warning", "Warning", text)),
    );
    render(
      section.querySelector(".content"),
      spending(usage.price, caps.price),
      element("div.caps", {}, ["nodes", "cores", "ram_bytes", "scratch_bytes"].map((key) => cap(key, usage, caps))),
      element("dl.counts", {}, tally("Nodes", counts.nodes, "gone"), tally("Requests", counts.requests, "ended")),
    );
  },
};

/** For a caller who may not view the fleet. */
export function showRefusal(detail) {
  render(notices, notice("warning", "Limited view", `The fleet is not shown: ${detail}.`));
}

function notice(kind, label, text) {
  const parts = [element("strong", {}, label), element("span", {}, sentence(text))];
  return element(`p.notice.${kind}`, { "data-key": text }, parts);
}

function spending(used, limit) {
  const capped = limit !== null;
  const against = capped ? `${percent(limit ? used / limit : 1)} of the cap of ${dollars(limit)}` : "No price cap";
  return element(
    "div.spending",
    {},
    element("p.headline", {}, element("strong", {}, dollars(used)), " an hour", element("span.against", {}, against)),
    capped && meter(used, { limit }),
  );
}

function cap(key, usage, caps) {
  const { label, format } = RESOURCES[key];
  const [used, limit] = [usage[key], caps[key]];
  const against = element("span.muted", {}, limit === null ? " · no cap" : ` of ${format(limit)}`);
  return element(
    "div",
    {},
    aside(label),
    element("p", {}, element("strong", {}, format(used)), against),
    limit !== null && meter(used, { limit }),
  );
}

function tally(label, counts, over) {
  const states = Object.entries(counts)
    .filter(([name, count]) => count && name !== over)
    .map(([name, count]) => state(name, `${number(count)} ${name}`));
  return [element("dt", {}, label), element("dd", {}, states.length ? states : "None")];
}
