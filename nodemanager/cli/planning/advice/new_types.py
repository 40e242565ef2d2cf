"""Which instance types could be added to a config, at what prices, and the sections that add them."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import count

from nodemanager.cli.planning.advice.changes import Change, Edit, NotComparableError
from nodemanager.cloud.ec2.catalog.tables import table_prices, table_types
from nodemanager.config.diagnostics import ConfigError
from nodemanager.config.values import Config, Lines, SizeSection
from nodemanager.model.quantities import GIB, counted
from nodemanager.model.sizes import Size
from nodemanager.model.volumes import Profile
from nodemanager.setup.load import load_offline
from nodemanager.simulation.history import History

# A replay takes a job to run equally fast on any node. That is far from true of old, burstable, flex and GPU types.
_COMPARABLE = re.compile(r"([cmr][6-9]|i[4-9]|x[2-9])[a-z]*\.(medium|large|[0-9]*xlarge)")
_USUAL_MOST_VCPUS = 64
_PRICE_TOLERANCE = 0.01


@dataclass(frozen=True, slots=True)
class NewTypes:
    """The types that could be added. Each takes after the config's most used section of its architecture."""

    config: Config
    models: dict[str, SizeSection]  # by architecture
    price_ratios: Sequence[float]  # the config's prices over the catalog's
    sizes: tuple[Size, ...] = ()

    @property
    def price_factor(self) -> float | None:
        """What the catalog's prices are raised by, so that no type looks cheap only for where its price came from.

        They are never lowered, as a discount on one type may not hold for another.
        """
        highest = max(self.price_ratios)
        return highest if highest > 1 + _PRICE_TOLERANCE else None

    def change(self, names: Sequence[str]) -> Change:
        sections = self.sections(names)
        notes = ["This assumes that jobs run as fast on these types, though smaller ones have slower links to EBS."]
        if self.price_factor:
            notes.append(
                f"The config's prices are up to {self.price_factor:.3g} times the catalog's, so these are raised "
                "alike. Put in what you would pay."
            )
        elif min(self.price_ratios) < 1 - _PRICE_TOLERANCE:
            notes.append("These are at the catalog's prices. The config has lower ones, so you may save more.")
        if any(pool.sizes for pool in self.config.settings.pools):
            notes.append("A [Partition] that lists its sizes needs these added.")
        title = f"Add {counted(len(names), 'instance type')}"
        return Change("instance_types", title, tuple(map(_edit, sections)), partial(_with, sections), tuple(notes))

    def sections(self, names: Sequence[str]) -> list[SizeSection]:
        """Return a section for each architecture or, where they need prices, for each type."""
        if self.price_factor:
            return [self.section(name, [name]) for name in names]
        by_arch = {arch: [name for name in names if table_types()[name].arch == arch] for arch in self.models}
        return [self.section(f"advised-{arch}", types) for arch, types in by_arch.items() if types]

    def section(self, title: str, names: Sequence[str]) -> SizeSection:
        model, taken = self.models[table_types()[names[0]].arch], {section.id for section in self.config.sizes}
        titles = (f"{title}-{number}" if number > 1 else title for number in count(1))
        listed = table_prices(self.config.settings.cloud.region)[0][names[0]]
        return SizeSection(
            id=next(each for each in titles if each not in taken),
            instance_types=tuple(names),
            price=round(listed * self.price_factor, 5) if self.price_factor else None,
            scratch_bytes=model.scratch_bytes,
            additional_storage_bytes=model.additional_storage_bytes,
            max_scratch_bytes=model.max_scratch_bytes,
            profile=model.profile,
            image_id=model.image_id,
            max_nodes=model.max_nodes,
            disks=model.disks,
        )


def new_types(config: Config, sizes: Sequence[Size], history: History) -> NewTypes:
    """Find the types that could be added. Raises NotComparableError if they can't be priced like the config's."""
    sections = {section.id: section for section in config.sizes}
    section_of = {size.id: sections[size.id.partition("/")[0]] for size in sizes}
    spent = bills_by_size(history)
    plain = [size for size in sizes if not size.preemptible and not size.instance_type.gpus]
    used = sorted((size for size in plain if size.id in spent), key=lambda size: spent[size.id])
    if not used:
        raise NotComparableError(
            "No types were tried: the jobs ran on spot or GPU sizes, which have no like in the catalog."
        )
    if part := next((size for size in used if size.cores < size.instance_type.vcpus), None):
        raise NotComparableError(
            f"No types were tried: {part.id} offers only some of its vCPUs, and they would offer all."
        )
    models = {size.instance_type.arch: section_of[size.id] for size in used}  # the dearest is the last
    own_priced = {size.id for size in plain if section_of[size.id].price is not None}
    found = NewTypes(config, models, _price_ratios(config, plain, own_priced))
    return replace(found, sizes=_buildable(found, _absent_types(config, sizes, models)))


def bills_by_size(history: History) -> dict[str, float]:
    bills: dict[str, float] = defaultdict(float)
    for node in history.nodes:
        bills[node.shape.size] += node.bill
    return bills


def _price_ratios(config: Config, sizes: Sequence[Size], own_priced: set[str]) -> list[float]:
    """Return each size's price over the catalog's, for those that the catalog has."""
    listed = table_prices(config.settings.cloud.region)[0]
    ratios = [
        size.instance_price / listed[size.instance_type.name] if size.id in own_priced else 1.0
        for size in sizes
        if size.instance_type.name in listed
    ]
    if own_priced and not ratios:
        raise NotComparableError(
            "No types were tried: the catalog has a price for none of the config's, so the two can't be compared."
        )
    return ratios or [1.0]


def _absent_types(config: Config, sizes: Sequence[Size], models: dict[str, SizeSection]) -> list[str]:
    present = {size.instance_type.name for size in sizes if not size.preemptible}
    most_vcpus = max(_USUAL_MOST_VCPUS, *(size.instance_type.vcpus for size in sizes))
    listed = table_prices(config.settings.cloud.region)[0]
    return [
        name
        for name, machine in table_types().items()
        if _COMPARABLE.fullmatch(name) and name in listed and name not in present
        if machine.arch in models and machine.vcpus <= (models[machine.arch].max_vcpus or most_vcpus)
    ]


def _buildable(types: NewTypes, names: Sequence[str]) -> tuple[Size, ...]:
    """Resolve the types, without those that the config would refuse. A mistake's line tells which type it is about."""
    sections = {line: replace(types.section(name, [name]), lines=Lines(line)) for line, name in enumerate(names, 1)}
    settings = replace(types.config.settings, pools=())
    while sections:
        try:
            return load_offline(
                replace(types.config, settings=settings, sizes=(*sections.values(),), lines={})
            ).setup.sizes
        except ConfigError as error:
            refused = {mistake.line for mistake in error.mistakes}
            if refused.isdisjoint(sections):
                raise
            sections = {line: section for line, section in sections.items() if line not in refused}
    return ()


def _with(sections: Sequence[SizeSection], config: Config) -> Config:
    profiles = {profile.name: profile for profile in config.profiles}  # which another change may have edited
    return replace(config, sizes=(*config.sizes, *(replace(s, profile=profiles[s.profile.name]) for s in sections)))


def _edit(section: SizeSection) -> Edit:
    keys = {
        "instance_type": ", ".join(section.instance_types),
        "price": section.price and f"{section.price:.5f}",
        "scratch": _amount(section.scratch_bytes),
        "additional_storage": _amount(section.additional_storage_bytes),
        "max_scratch": _amount(section.max_scratch_bytes),
        "profile": None if section.profile.name == Profile().name else section.profile.name,
        "image_id": section.image_id,
        "max_nodes": section.max_nodes,
        "disks": ", ".join(section.disks) or None,
    }
    return Edit("Size", section.id, {key: str(value) for key, value in keys.items() if value is not None})


def _amount(amount_bytes: int | None) -> str | None:
    """Write an amount so that it reads back as exactly the same bytes."""
    if amount_bytes is None:
        return None
    unit_bytes, unit = next(
        pair for pair in ((1024 * GIB, "T"), (GIB, "G"), (10**9, "GB"), (1, "B")) if not amount_bytes % pair[0]
    )
    return f"{amount_bytes // unit_bytes}{unit}"
