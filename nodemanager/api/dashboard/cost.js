// The ledger's estimate, over time, by team or by user. Summing it is dear, so it is asked for less often.

import { pathOf } from "./api.js";
import { element, render } from "./dom.js";
import { day, dollars, hour, number, utcDay } from "./format.js";
import { Pager } from "./pager.js";
import { sectionOf } from "./section.js";
import { bar, empty, name, table } from "./widgets.js";

const PARTS = { instance: "Instances", volumes: "Volumes", idle: "Idle" };
const AMOUNTS = [...Object.keys(PARTS), "total"];
const RANKINGS = { role: { heading: "Team", item: "team" }, user: { heading: "User", item: "row" } };
const RANKED_TO_A_PAGE = 10;
const LABELS_ON_AXIS = 6;
const PERIODS = {
  hour: { count: 24, since: "24h", heading: "Hour", brief: hour, full: (time) => `${day(time)}, ${hour(time)}` },
  day: { count: 30, since: "30d", heading: "Day (UTC)", brief: utcDay, full: utcDay },
};

const section = sectionOf("cost");
const choice = section.querySelector("select");
const pager = new Pager(section);

let dearest;

export const cost = {
  section,
  seconds: 10,
  watchControls(refresh) {
    pager.watch(refresh);
    choice.addEventListener("change", () => {
      pager.reset();
      refresh();
    });
  },
  reset: () => pager.reset(),
  path() {
    const by = choice.value;
    const paging = by in RANKINGS && { page: pager.wanted, limit: RANKED_TO_A_PAGE };
    return pathOf("cost", { by, since: (PERIODS[by] ?? PERIODS.day).since, ...paging });
  },
  show(report) {
    const { heading, rows, chart } = report.by in RANKINGS ? ranking(report) : overTime(report);
    const sums = report.total;
    const nothing = empty("No cost in this time", "The estimate grows from the moment that a node is launched.");
    render(section.querySelector(".content"), sums.total ? [summary(sums), chart].flat() : nothing);
    render(section.querySelector(".figures"), figures(heading, rows));
    section.querySelector("details").hidden = !sums.total;
    pager.reveal();
  },
};

function segments(row) {
  return Object.keys(PARTS).map((key) => [key, row[key]]);
}

function summary(sums) {
  const keys = Object.keys(PARTS).map((key) => element(`span.key.${key}`, {}, `${PARTS[key]} ${dollars(sums[key])}`));
  return element(
    "div.summary",
    {},
    element("p.headline", {}, element("strong", {}, dollars(sums.total)), " from list prices; not the bill"),
    element("p.legend", {}, keys),
  );
}

function overTime(report) {
  const { count, heading, brief, full } = PERIODS[report.by];
  // The window begins part-way through a period, which is marked, or it would look cheaper than it was.
  const rows = report.rows.map((row) => {
    const start = Date.parse(row.name);
    return { ...row, label: start < Date.parse(report.since) ? `${full(start)} (part)` : full(start) };
  });
  const top = roundUp(Math.max(0.1, ...rows.map((row) => row.total)));
  const columns = rows.map((row, index) =>
    element(
      "div.column",
      { title: `${row.label}: ${dollars(row.total)}` },
      bar(segments(row), top),
      index % (count / LABELS_ON_AXIS) === 1 && element("span.when", {}, brief(Date.parse(row.name))),
    ),
  );
  const marks = [top, top / 2, 0].map((amount) => (top < 10 ? dollars(amount) : `$${number(amount)}`));
  const chart = element(
    "div.chart",
    { role: "img", "aria-label": `Cost by ${report.by}. The figures follow.` },
    element("div.axis", {}, marks.map((mark) => element("span", {}, mark))),
    element("div.columns", {}, columns),
  );
  return { heading, rows, chart };
}

/** To a number whose half is round too. */
function roundUp(amount) {
  const unit = 10 ** Math.floor(Math.log10(amount));
  return unit * [1, 1.2, 1.6, 2, 3, 4, 6, 8, 10].find((step) => step * unit >= amount * (1 - 1e-9));
}

function ranking(report) {
  const rows = report.rows.map((row) => ({ ...row, label: row.account ? `${row.name} (${row.account})` : row.name }));
  // Later pages keep the scale of the first, or their bars would look as dear.
  if (report.page.number === 1) dearest = rows[0]?.total;
  const lines = rows.flatMap((row) => [
    element("span", {}, name(row.label)),
    bar(segments(row), dearest),
    element("span.figure", {}, dollars(row.total)),
  ]);
  const { heading, item } = RANKINGS[report.by];
  return { heading, rows, chart: [element("div.ranking", {}, lines), pager.draw(report.page, item)] };
}

function figures(heading, rows) {
  const amounts = AMOUNTS.map((key) => [PARTS[key] ?? "Total", "figure", (row) => dollars(row[key])]);
  return table([[heading, "lead", (row) => name(row.label)], ...amounts], rows, (row) => row.label);
}
