// The end of the journal.

import { pathOf } from "./api.js";
import { element, render } from "./dom.js";
import { clock, day } from "./format.js";
import { sectionOf } from "./section.js";
import { empty, name, sentence } from "./widgets.js";

const section = sectionOf("events");

export const events = {
  section,
  seconds: 3,
  path: () => pathOf("events", { latest: true, limit: 50 }),
  show(page) {
    const nothing = empty("Nothing has happened yet", "Each request, launch and stop is listed here, with its reason.");
    const items = page.events.toReversed().map(item);
    render(section.querySelector(".content"), items.length ? element("ol", {}, items) : nothing);
  },
};

function item(event) {
  const time = Date.parse(event.time);
  const message = element("span", {}, sentence(event.message, event.request, event.role));
  return element(
    "li",
    { "data-key": event.id },
    element("time", { datetime: event.time }, `${day(time)}, ${clock(time)}`),
    element("p", {}, event.warning && element("strong.warned", {}, "Warning "), message),
    element("span.muted", {}, event.role && name(event.role), event.principal && [" by ", name(event.principal)]),
  );
}
