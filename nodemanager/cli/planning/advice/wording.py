"""Advice in the same words for the terminal and the page, and as JSON."""

from dataclasses import dataclass

from nodemanager.cli.planning.advice.changes import Change
from nodemanager.cli.planning.advice.trials import LEAST_SAVING, Advice, Trial
from nodemanager.cli.planning.report.summary import roughly
from nodemanager.model.budgets import format_dollars
from nodemanager.model.quantities import counted


@dataclass(frozen=True, slots=True)
class Item:
    heading: str
    sentences: list[str]
    lines: list[str]  # of the config


def items_of(advice: Advice) -> list[Item]:
    items = [_item(advice, change.title, trial, change) for change, trial in advice.changes]
    return [*items, _item(advice, "All of these together", advice.together)] if advice.together else items


def remarks_on(advice: Advice) -> list[str]:
    remarks = [] if advice.changes else [f"No change that was tried saves {LEAST_SAVING:.1%} of the bill."]
    if advice.part is not None:
        remarks.append(
            f"This advice is measured on {counted(len(advice.part), 'job')} from across the trace, whose bill is "
            f"{format_dollars(advice.before.bill)}. Raise --advice-jobs to measure it on more."
        )
    return [*remarks, *advice.not_tried]


def advice_json(advice: Advice) -> dict[str, object]:
    changes = [
        {"kind": change.kind, "title": change.title}
        | _outcome_json(advice, trial)
        | {"config": "\n".join(_lines(advice, change)) + "\n", "notes": list(change.notes)}
        for change, trial in advice.changes
    ]
    return {
        "part": advice.part,
        "before": _trial_json(advice.before),
        "changes": changes,
        "together": advice.together and _outcome_json(advice, advice.together),
        "not_tried": list(advice.not_tried),
    }


def _trial_json(trial: Trial) -> dict[str, object]:
    return {"bill": trial.bill, "mean_wait": trial.waits.mean, "p95_wait": trial.waits.p95}


def _outcome_json(advice: Advice, trial: Trial) -> dict[str, object]:
    return {"saving": advice.before.bill - trial.bill, **_trial_json(trial), "jobs_gained": trial.jobs_gained}


def _item(advice: Advice, title: str, trial: Trial, change: Change | None = None) -> Item:
    before = advice.before
    saving = before.bill - trial.bill
    mean, p95 = _shift(before.waits.mean, trial.waits.mean), _shift(before.waits.p95, trial.waits.p95)
    whose = "The bill" if advice.part is None else "The bill of the measured jobs"
    sentences = [f"{whose} becomes {format_dollars(trial.bill)}. The mean wait {mean}, and the 95th percentile {p95}."]
    if trial.jobs_gained:
        sentences.append(f"It also fits {counted(trial.jobs_gained, 'unplaced job')}, whose cost would come on top.")
    heading = f"{title}: saves {format_dollars(saving)} ({saving / before.bill:.1%})"
    if change is None:
        return Item(heading, sentences, [])
    return Item(heading, [*sentences, *change.notes], _lines(advice, change))


def _shift(before: float, after: float) -> str:
    old, new = roughly(round(before)), roughly(round(after))
    return f"stays at {old}" if old == new else f"{'rises' if after > before else 'falls'} from {old} to {new}"


def _lines(advice: Advice, change: Change) -> list[str]:
    return [line for edit in change.edits for line in edit.lines_for(advice.config)]
