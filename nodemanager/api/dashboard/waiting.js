// The requests that have no room yet, longest wait first, each with its reason.

import { now } from "./api.js";
import { element } from "./dom.js";
import { bytes, counted, dotted, duration } from "./format.js";
import { ListPanel } from "./list.js";
import { owner } from "./requests.js";
import { aside, empty, name, sentence } from "./widgets.js";

export const waiting = new ListPanel("waiting", 3, {
  noun: "requests",
  item: "request",
  query: { state: "waiting", limit: 5 },
  search: { label: "Filter waiting requests", hint: "Filter by id or team" },
  draw: (requests) => element("ul", {}, requests.map(item)),
  drawEmpty: () => empty("Nothing is waiting", "A request that has no room yet is listed here, with the reason."),
  noMatch: "It may have started or ended. The search under Requests finds those too.",
});

function item(request) {
  const needs = dotted(
    counted(request.cores, "core"),
    request.gpus && counted(request.gpus, "GPU"),
    request.ram_bytes && `${bytes(request.ram_bytes)} RAM`,
    request.scratch_bytes && `${bytes(request.scratch_bytes)} scratch`,
    request.size,
  );
  return element(
    "li",
    { "data-key": request.id },
    element("div.lead", {}, name(request.id), aside(owner(request), ` · ${needs}`)),
    element("span.waited", {}, `for ${duration(now() - Date.parse(request.created_at))}`),
    element("p.reason", {}, sentence(request.reason, request.id, request.role)),
  );
}
