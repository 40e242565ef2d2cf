// The tree of roles: each one's share, and its use against its guarantee and limit.

import { element } from "./dom.js";
import { RESOURCES, counted, dollars, dotted, number, percent, roughly } from "./format.js";
import { ListPanel } from "./list.js";
import { overview } from "./overview.js";
import { aside, captioned, empty, meter, name, table } from "./widgets.js";

const DEEPEST_INDENT = 4;
const CAP_WORDS = { price: "price", nodes: "node", cores: "core", ram_bytes: "RAM", scratch_bytes: "scratch" };
const SHARE_RULE =
  "A share is a team's largest part of any cap, divided by its weight, and counts the teams under it. " +
  "At a cap, unmet guarantees get new nodes first, and then the lowest share among siblings.";

export const teams = new ListPanel("teams", 4, {
  noun: "roles",
  item: "team",
  query: { limit: 10 },
  search: { label: "Filter teams", hint: "Filter by name" },
  draw(roles) {
    const listed = new Set(roles.map((role) => role.name));
    return [table(columns(listed), roles, (role) => role.name), element("p.aside.footnote", {}, SHARE_RULE)];
  },
  drawEmpty: () => empty("No teams yet", "A team appears when its role has a request, a node, a weight or a quota."),
});

function columns(listed) {
  return [
    ["Team", "lead", (role) => title(role, listed)],
    ["Share", "share", share],
    ["Guarantee and limit", "wide", quota],
    ["In use", "figure", ({ consumed }) => [`${dollars(consumed.price)}/h`, aside(counted(consumed.nodes, "node"))]],
    ["Waiting", "figure", (role) => number(role.waiting)],
  ];
}

/** A role stands under those of its ancestors that are on this page, and its name leaves out what theirs say. */
function title(role, listed) {
  const parts = role.name.split("/");
  const above = parts.map((_, count) => parts.slice(0, count).join("/")).filter((ancestor) => listed.has(ancestor));
  const own = name(above.length ? role.name.slice(above.at(-1).length + 1) : role.name, role.name);
  const style = `--depth: ${Math.min(above.length, DEEPEST_INDENT)}`;
  return element(above.length ? "div.branch" : "div", { style }, own, role.name === "*" && aside("The default"));
}

function share({ share: weighted, weight, consumed }) {
  if (!consumed.nodes) return element("span.muted", {}, dotted("0", weight !== 1 && `weight ${roughly(weight)}`));
  const part = (key) => (overview.caps[key] ? consumed[key] / overview.caps[key] : 0);
  const largest = Object.keys(CAP_WORDS).reduce((most, key) => (part(key) > part(most) ? key : most));
  const held = weighted * weight;
  const sum = `${percent(held)} of the ${CAP_WORDS[largest]} cap ÷ weight ${roughly(weight)}`;
  return captioned(weighted >= 0.01 ? number(weighted) : "<0.01", sum, meter(held, { scale: 1 }));
}

function quota({ quota: { guarantee, limit }, consumed }) {
  const bounded = Object.keys(RESOURCES).filter((key) => key in guarantee || key in limit);
  if (!bounded.length) return element("span.muted.unset", {}, "None set");
  return bounded.map((key) => bound(RESOURCES[key], consumed[key], guarantee[key], limit[key]));
}

function bound({ label, format }, used, guarantee, limit) {
  const terms = dotted(guarantee >= 0 && `guarantee ${format(guarantee)}`, limit >= 0 && `limit ${format(limit)}`);
  return captioned(`${label} ${format(used)}`, terms, meter(used, { guarantee, limit }));
}
