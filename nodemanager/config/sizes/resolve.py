"""Turns `[Size]` sections and facts about the cloud into sizes that are known to be buildable."""

from dataclasses import dataclass, replace
from fractions import Fraction

from nodemanager.config.diagnostics import ConfigError, Mistake
from nodemanager.config.partitions import check_pools
from nodemanager.config.sizes.checks import check_against_type, check_arch, check_caps, is_buildable
from nodemanager.config.sizes.findings import Findings
from nodemanager.config.sizes.instance_types import count_types, types_of
from nodemanager.config.sizes.pricing import price_of
from nodemanager.config.sizes.sections import FEWER_SIZES, MAX_SIZES, TOO_MANY_SIZES
from nodemanager.config.sizes.tariffs import doubts_about_volumes, tariff_of
from nodemanager.config.values import Config, SizeSection
from nodemanager.model.cloud import Subnet
from nodemanager.model.devices import root_size_gib
from nodemanager.model.machines import Facts, Image, InstanceType, is_pattern
from nodemanager.model.prices import Quotes, Tariff
from nodemanager.model.quantities import GB, MAX_BYTES, MIB
from nodemanager.model.scratch import free_bytes_from
from nodemanager.model.settings import Settings
from nodemanager.model.sizes import Estimate, Size
from nodemanager.model.volumes import Profile

# Jobs get at most this share of the advertised memory. The rest is for the kernel and the node's own services.
RAM_FOR_JOBS = Fraction(925, 1000)
# Small machines report less than that share, so this is held back too until one has been measured.
RAM_MARGIN_BYTES = 256 * MIB
# The types whose disks are known to be smaller than EC2 says, by Spare Cores' measurements.
REAL_DISK_BYTES = {"p4d.24xlarge": 940 * GB, "x2gd.2xlarge": 474 * GB, "x2iedn.4xlarge": 474 * GB}


@dataclass(frozen=True, slots=True)
class Resolved:
    sizes: tuple[Size, ...]
    subnets: tuple[Subnet, ...]
    warnings: tuple[str, ...]
    profiles: tuple[Profile, ...]  # the config's, at the region's rates
    price_problems: tuple[str, ...]  # those of the warnings that say why prices are old or missing
    notes: tuple[str, ...]  # what is to be expected of patterns


def resolve(config: Config, facts: Facts, quotes: Quotes) -> Resolved:
    """Work out a config's sizes, or raise ConfigError with every mistake."""
    check_size_count(config, facts)
    findings = Findings(config)
    tariff = tariff_of(config.settings.cloud, facts, quotes)
    offered = [
        (section, size) for section in config.sizes for size in _sizes_of(section, facts, quotes, tariff, findings)
    ]
    subnets = _subnets(facts, findings)
    check_caps(offered, findings)
    if config.sizes and not offered and not findings.mistakes:
        findings.refuse(
            config.sizes[0].line_of("instance_type"),
            "no size is left, as every type that the patterns match has another arch, too many vCPUs or no known price",
            "name the types in sections of their own, with a price and an image that suit them",
        )
    if not findings.mistakes:  # a size with a mistake is missing, and would be blamed on its partition too
        check_pools([size for _, size in offered], findings)
    if findings.mistakes:
        raise ConfigError(findings.mistakes)
    sizes = tuple(size for _, size in offered)
    problems = (*quotes.problems, *doubts_about_volumes(sizes, config.settings.cloud.region, facts, quotes))
    profiles = tuple(map(tariff.priced, config.profiles))
    return Resolved(sizes, subnets, (*problems, *findings.warnings), profiles, problems, findings.notes)


def check_size_count(config: Config, facts: Facts) -> None:
    """Raise ConfigError as soon as the patterns come to too many sizes, without expanding the rest."""
    total = 0
    for section in config.sizes:
        for count in count_types(section, facts.images.get(image_id_of(section, config.settings) or ""), facts):
            if (total := total + count) > MAX_SIZES:
                raise ConfigError([Mistake(config.path, section.line_of("instance_type"), TOO_MANY_SIZES, FEWER_SIZES)])


def image_id_of(section: SizeSection, settings: Settings) -> str | None:
    return section.image_id or settings.cloud.image_id


def _sizes_of(section: SizeSection, facts: Facts, quotes: Quotes, tariff: Tariff, findings: Findings) -> list[Size]:
    image = _image_of(section, facts, findings)
    sizes = []
    for machine in types_of(section, image, facts, quotes, findings):
        price = price_of(section, machine, image, facts, quotes, findings)
        size = _size(section, machine, image, price, findings.config.settings).under(tariff)
        check_against_type(section, size, findings)
        check_arch(section, size, findings)
        _note_fallback(section, machine, facts, findings)
        if is_buildable(section, size, findings):
            sizes.append(size)
    if section.price is not None and len(sizes) > 1:
        findings.warn_at(section, "price", "one price stands for several instance types", f"[Size {section.id}]")
    return sizes


def _size(section: SizeSection, machine: InstanceType, image: Image | None, price: float, settings: Settings) -> Size:
    names = section.type_names
    scratch = settings.scratch
    if machine.storage.disk_bytes > REAL_DISK_BYTES.get(machine.name, MAX_BYTES):
        machine = replace(machine, storage=replace(machine.storage, disk_bytes=REAL_DISK_BYTES[machine.name]))
    local_bytes = max(free_bytes_from(machine.storage.total_bytes, scratch.filesystem) - scratch.reserve_bytes, 0)
    scratch_bytes = _given(section.scratch_bytes, local_bytes) + (section.additional_storage_bytes or 0)
    most_ram_bytes = int(machine.memory_bytes * RAM_FOR_JOBS)
    estimate = Estimate(
        most_ram_bytes=most_ram_bytes if section.ram_bytes is None else None,
        scratch_bytes=scratch_bytes,
        scratch_follows_storage=section.scratch_bytes is None,
        storage=machine.storage,
        ram_bytes=_given(section.ram_bytes, most_ram_bytes - RAM_MARGIN_BYTES),
    )
    return Size(
        id=f"{section.id}/{machine.name}" if len(names) > 1 or is_pattern(names[0]) else section.id,
        instance_type=machine,
        cores=_given(section.cores, machine.vcpus),
        ram_bytes=estimate.ram_bytes,
        gpus=_given(section.gpus, machine.gpus),
        instance_price=price,
        scratch_bytes=scratch_bytes,
        max_scratch_bytes=section.max_scratch_bytes,
        profile=section.profile,
        filesystem=scratch.filesystem,
        reserve_bytes=scratch.reserve_bytes,
        preemptible=section.preemptible,
        image=image,
        root_volume_gib=settings.cloud.root_volume_gib,
        min_nodes=section.min_nodes,
        max_nodes=section.max_nodes,
        disks=section.disks,
        only_when_named=machine.has_gpu_fraction and machine.name not in names and section.gpus is None,
        estimate=estimate,
        threads_per_core=_stated_threads(machine, _given(section.cores, machine.vcpus), settings),
    )


def _stated_threads(machine: InstanceType, cpus: int, settings: Settings) -> int:
    """Return the threads per core that a node tells its scheduler of. Slurm has no way to state a part of a core."""
    return 1 if settings.scheduler.hide_threads or cpus % machine.threads_per_core else machine.threads_per_core


def _given(value: int | None, default: int) -> int:
    return default if value is None else value


def _image_of(section: SizeSection, facts: Facts, findings: Findings) -> Image | None:
    config, cloud = findings.config, findings.config.settings.cloud
    image_id = image_id_of(section, config.settings)
    image = facts.images.get(image_id or "")
    if image_id and not image and facts.online:
        findings.refuse(
            section.line_of("image_id") if section.image_id else config.line_of("Cloud", "image_id"),
            f"{cloud.region} has no image {image_id} that is available to this account",
            "an image has another id in each region, and must be public, yours or shared with you",
        )
    least_gib = root_size_gib(image) if image else None
    if least_gib and cloud.root_volume_gib is not None and cloud.root_volume_gib < least_gib:
        findings.refuse(
            config.line_of("Cloud", "root_volume"),
            f"root_volume is {cloud.root_volume_gib} GiB, but the root of {image_id} is {least_gib} GiB",
            f"write {least_gib} or more, or leave it out",
        )
    return image


def _note_fallback(section: SizeSection, machine: InstanceType, facts: Facts, findings: Findings) -> None:
    source = facts.fallbacks.get(machine.name)
    if source and None in (section.cores, section.ram_bytes, section.instance_storage_bytes):
        tell = findings.warn if section.names_outright(machine.name) else findings.note
        tell(f"the cloud was not asked, so facts about these come from {source}", machine.name)


def _subnets(facts: Facts, findings: Findings) -> tuple[Subnet, ...]:
    config, cloud = findings.config, findings.config.settings.cloud
    for subnet_id in cloud.subnet_ids:
        if facts.online and subnet_id not in facts.zones:
            message = f"this account has no subnet {subnet_id} in {cloud.region}"
            findings.refuse(config.line_of("Cloud", "subnet_ids"), message, "check the id and the region")
    return tuple(Subnet(name, facts.zones[name]) for name in cloud.subnet_ids if name in facts.zones)
