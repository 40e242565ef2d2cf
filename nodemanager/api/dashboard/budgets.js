// Each budget: what is spent, what running work will still cost, and where the period is heading.

import { element } from "./dom.js";
import { roundDollars, utcDay } from "./format.js";
import { ListPanel } from "./list.js";
import { aside, bar, captioned, empty, name, state, table } from "./widgets.js";

const WHOLE_FLEET = "%";
const PERIODS = { month: "This month", week: "This week", day: "Today", total: "In total" };
const STATES = { ok: "on track", over: "heading over", committed: "committed", warning: "running low", spent: "spent" };
const COLUMNS = [
  ["Team", "lead", title],
  ["State", "status", condition],
  ["Spent", "wide", spending],
  ["Left", "figure", (budget) => roundDollars(budget.remaining)],
  ["Forecast", "figure", forecast],
];

export const budgets = new ListPanel("budgets", 5, {
  noun: "budgets",
  item: "budget",
  query: { limit: 5 },
  search: { label: "Filter budgets", hint: "Filter by team" },
  draw: (rows) => table(COLUMNS, rows, (budget) => budget.role),
  drawEmpty: () => empty("No budgets are set", element("code", {}, "nodemanager budgets set TEAM 500 --period month")),
});

function title({ role, period }) {
  const who = role === WHOLE_FLEET ? element("strong", {}, "Whole fleet") : name(role);
  return [who, aside(PERIODS[period])];
}

function condition(budget) {
  const kind = outlook(budget);
  return [state(kind, STATES[kind]), budget.renews_at && aside(`renews ${utcDay(Date.parse(budget.renews_at))}`)];
}

function outlook({ state: kind, remaining, forecast: expected, amount }) {
  if (kind === "spent") return kind;
  if (!remaining) return "committed";
  return kind === "ok" && expected > amount ? "over" : kind;
}

function spending({ spent, committed, amount, state: kind }) {
  const picture = bar([[`spent-${kind}`, spent], ["committed", committed]], Math.max(amount, spent + committed));
  const more = committed && `+${roundDollars(committed)} committed`;
  return captioned(`${roundDollars(spent)} of ${roundDollars(amount)}`, more, picture);
}

function forecast({ forecast: expected, amount }) {
  if (expected === null) return element("span.muted", {}, "None");
  return element(expected > amount ? "strong.warned" : "span", {}, roundDollars(expected));
}
