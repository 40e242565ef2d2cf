"""A replay's summary on standard output."""

from collections.abc import Sequence

from nodemanager.cli.output import print_table, say
from nodemanager.cli.planning.advice.trials import Advice
from nodemanager.cli.planning.advice.wording import advice_json, items_of, remarks_on
from nodemanager.cli.planning.assumptions import Assumptions
from nodemanager.cli.planning.report.caveats import overdue_caveat, reuse_caveat
from nodemanager.cli.planning.report.summary import Bill, Summary, roughly, rows_of
from nodemanager.cli.planning.unplaced import print_unplaced, unplaced_json
from nodemanager.model.budgets import format_dollars
from nodemanager.model.quantities import counted
from nodemanager.model.roles import DEFAULT_ROLE
from nodemanager.model.sizes import shape_json

_FIGURES = ("NODES", "JOBS", "HOURS", "BILL")
_MOST_ROWS = 10


def summary_json(summary: Summary, assumptions: Assumptions, advice: Advice | None) -> dict[str, object]:
    history = summary.history
    return {
        "bill": history.bill,
        "lower_bound": summary.lower_bound,
        "mean_wait": summary.mean_wait,
        "p95_wait": summary.p95_wait,
        "nodes": [
            shape_json(node.shape) | {"id": node.id, "launched": node.launched, "terminated": node.terminated}
            for node in history.nodes
        ],
        "jobs": [{"id": run.traced.job.id, "node": run.node, "start": run.start} for run in history.runs],
        "unplaced": unplaced_json(history.unplaced),
        "overdue": [
            {"id": run.traced.job.id, "time_limit": run.time_limit, "runtime": run.traced.runtime}
            for run in history.overdue
        ],
        "jobs_on_reused_nodes": history.jobs_on_reused_nodes,
        "not_modelled": list(assumptions.not_modelled),
        "roles": [
            {"role": bill.name, "nodes": bill.nodes, "jobs": bill.jobs, "bill": bill.total} for bill in summary.roles
        ],
        "advice": advice and advice_json(advice),
    }


def print_summary(summary: Summary, assumptions: Assumptions) -> None:
    if summary.history.nodes:
        _print_bills("size", summary.sizes, summary.history.bill)
        if any(bill.name != DEFAULT_ROLE for bill in summary.roles):
            _print_bills("role", summary.roles, summary.history.bill)
        _print_figures(summary)
        say(f"Reuse  {reuse_caveat(summary.history)}")
        if overdue := overdue_caveat(summary.history):
            say(f"Limits {overdue}", bold=True)
        for sentence in assumptions.not_modelled:
            say(f"Note   {sentence}")
    else:
        say("Nothing was launched.")
    print_unplaced(summary.history.unplaced, "job")


def print_advice(advice: Advice) -> None:
    say()
    say("Advice", bold=True)
    for remark in remarks_on(advice):
        say(remark)
    for item in items_of(advice):
        say()
        say(item.heading, bold=True)
        for sentence in item.sentences:
            say(sentence)
        for line in item.lines:
            say(line, color="cyan")


def _print_bills(noun: str, bills: Sequence[Bill], total: float) -> None:
    rows = [
        (bill.name, f"{bill.nodes:,}", f"{bill.jobs:,}", f"{bill.hours:,.1f}", amount)
        for bill, amount in rows_of(bills, total, _MOST_ROWS, noun)
    ]
    print_table((noun.upper(), *_FIGURES), rows, right=_FIGURES)
    say()


def _print_figures(summary: Summary) -> None:
    history, bound = summary.history, summary.lower_bound
    mean, p95, longest = map(roughly, (summary.mean_wait, summary.p95_wait, summary.longest_wait))
    span, nodes = roughly(summary.end - summary.start), counted(len(history.nodes), "node")
    parts = f"{format_dollars(summary.instances)} for instances, {format_dollars(summary.volumes)} for volumes"
    say(f"Bill   {format_dollars(history.bill)}: {parts}", bold=True)
    if bound:
        say(f"       {history.bill / bound:,.3f} times the lower bound of {format_dollars(bound)}")
    say(f"Jobs   {len(history.runs):,} in {span}, on {nodes}, at most {summary.peak_nodes:,} at once")
    say(f"Idle   {summary.idle_share:.1%} of the bill was for nodes that were booting or had no job")
    say(f"Cores  {summary.busy_core_share:.1%} of the core-hours were used by jobs")
    say(f"Waits  mean {mean}, 95th percentile {p95}, longest {longest}")
