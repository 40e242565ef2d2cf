"""A replay as one HTML file that fetches nothing and runs no script."""

from collections.abc import Iterable, Sequence

from jinja2 import Environment, PackageLoader, StrictUndefined

from nodemanager.cli.output import printable
from nodemanager.cli.planning.advice.trials import Advice
from nodemanager.cli.planning.advice.wording import items_of, remarks_on
from nodemanager.cli.planning.assumptions import Assumptions
from nodemanager.cli.planning.report.caveats import overdue_caveat, reuse_caveat
from nodemanager.cli.planning.report.charts import STEPS, Chart, Layer, Span, peaks, stacked_chart
from nodemanager.cli.planning.report.summary import Bill, Summary, roughly, rows_of
from nodemanager.cli.planning.unplaced import ids_by_reason, some_of
from nodemanager.model.budgets import format_dollars
from nodemanager.model.quantities import counted
from nodemanager.model.settings import DaemonSettings

_CHARTED_SIZES = 6  # the style sheet has as many colors
_TEMPLATES = Environment(
    loader=PackageLoader(__package__, "."),
    autoescape=True,
    # Control characters are spelled out too. What a macro returns is markup already.
    finalize=lambda value: value if hasattr(value, "__html__") else printable(str(value)),
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters.update(counted=counted, dollars=format_dollars, roughly=roughly, rows_of=rows_of, some_of=some_of)
_TEMPLATES.filters["number"] = lambda value, spec=",": format(value, spec)


def write_page(
    summary: Summary,
    trace: str,
    config: str,
    settings: DaemonSettings,
    assumptions: Assumptions,
    notes: Sequence[str],
    advice: Advice | None = None,
) -> str:
    charts = (_cost_chart, _fleet_chart, _cores_chart) if summary.end > summary.start else ()
    return _TEMPLATES.get_template("page.html.j2").render(
        summary=summary,
        history=summary.history,
        trace=trace,
        config=config,
        packing=settings.packing.value,
        boot_seconds=assumptions.boot_seconds,
        idle_seconds=settings.idle_timeout,
        alerts=(overdue_caveat(summary.history), *assumptions.not_modelled),
        reuse=reuse_caveat(summary.history),
        charts=[chart(summary) for chart in charts],
        unplaced=ids_by_reason(summary.history.unplaced),
        notes=notes,
        advice=advice and {"items": items_of(advice), "remarks": remarks_on(advice)},
        steps=STEPS,
    )


def _cost_chart(summary: Summary) -> Chart:
    nodes = summary.history.nodes
    instances = _over_time(summary, ((node.launched, node.terminated, node.shape.instance_price) for node in nodes))
    total = _over_time(summary, ((node.launched, node.terminated, node.shape.price) for node in nodes))
    layers = [Layer("Instances", "c0", instances), Layer("Volumes", "c1", total)]
    return stacked_chart("Cost an hour", layers, summary.end - summary.start, in_dollars=True)


def _fleet_chart(summary: Summary) -> Chart:
    def layer(name: str, color: str, bills: Sequence[Bill]) -> Layer:
        sizes = {bill.name for bill in bills}
        spans = ((node.launched, node.terminated, 1) for node in summary.history.nodes if node.shape.size in sizes)
        return Layer(name, color, _over_time(summary, spans))

    busiest = sorted(summary.sizes, key=lambda bill: -bill.hours)
    layers = [layer(bill.name, f"c{n}", busiest[: n + 1]) for n, bill in enumerate(busiest[:_CHARTED_SIZES])]
    if rest := busiest[_CHARTED_SIZES:]:
        layers.append(layer(counted(len(rest), "other"), "rest", busiest))
    return stacked_chart("Nodes", layers, summary.end - summary.start)


def _cores_chart(summary: Summary) -> Chart:
    nodes, runs = summary.history.nodes, summary.history.runs
    paid = _over_time(summary, ((node.launched, node.terminated, node.shape.cores) for node in nodes))
    used = _over_time(summary, ((r.start, r.start + r.traced.runtime, r.traced.job.needs.cores) for r in runs))
    layers = [Layer("Used by jobs", "c2", used), Layer("Paid for and unused", "rest", paid)]
    return stacked_chart("Cores", layers, summary.end - summary.start)


def _over_time(summary: Summary, spans: Iterable[Span]) -> list[float]:
    return peaks(spans, summary.start, summary.end)
