"""Refuses a size that its instance type, its image or the caps rule out."""

from nodemanager.config.sizes.findings import Findings
from nodemanager.config.values import SizeSection
from nodemanager.model.quantities import counted, format_bytes
from nodemanager.model.scratch import UnbuildableError, shape_of
from nodemanager.model.sizes import Size
from nodemanager.planning.usage import Usage, cap_passed


def check_against_type(section: SizeSection, size: Size, findings: Findings) -> None:
    machine = size.instance_type
    for key, asked, has, shown in (
        ("cores", size.cores, machine.vcpus, counted(machine.vcpus, "vCPU")),
        ("ram", size.ram_bytes, machine.memory_bytes, f"{format_bytes(machine.memory_bytes)} of memory"),
        ("gpus", size.gpus, machine.gpus, counted(machine.gpus, "GPU")),
    ):
        if asked > has:
            message = f"{key} is more than {machine.name} has ({shown})"
            findings.refuse(section.line_of(key), message, "lower it, leave it out, or choose a larger type")


def check_arch(section: SizeSection, size: Size, findings: Findings) -> None:
    machine, image = size.instance_type, size.image
    if section.arch and section.arch != machine.arch:
        message = f"{machine.name} is {machine.arch}, not {section.arch}"
        findings.refuse(section.line_of("arch"), message, "leave arch out, or choose another type")
    elif image and image.arch != machine.arch:
        message = f"[Size {section.id}] is {machine.arch}, but its image {image.id} is {image.arch}"
        findings.refuse(section.line_of("image_id"), message, f"give this size an {machine.arch} image_id")


def is_buildable(section: SizeSection, size: Size, findings: Findings) -> bool:
    """Try the least and the most scratch. If both can be built, so can all between."""
    least_key = "additional_storage" if section.additional_storage_bytes else "scratch"
    for key, scratch_bytes in ((least_key, size.scratch_bytes), ("max_scratch", size.most_scratch_bytes)):
        try:
            shape_of(size, scratch_bytes)
        except UnbuildableError as error:
            advice = "ask for less, or choose another type, image or profile (gp3 volumes hold four times gp2's)"
            findings.refuse(section.line_of(key), f"{size.id} can't be built: {error}", advice)
            return False
    return True


def check_caps(offered: list[tuple[SizeSection, Size]], findings: Findings) -> None:
    caps = findings.config.settings.daemon.caps
    kept = Usage()
    usable = {section.id for section, size in offered if not cap_passed(Usage().plus(shape_of(size)), caps)}
    for section, size in offered:
        shape = shape_of(size)
        if cap := cap_passed(Usage().plus(shape), caps):
            is_routine = section.id in usable and not section.names_outright(size.instance_type.name)
            tell = findings.note if is_routine else findings.warn
            tell(f"even one node of these sizes would pass {cap}, so none will be launched", size.id)
        kept = kept.plus(shape, size.min_nodes)
        if cap := cap_passed(kept, caps):
            advice = "raise the cap or lower min_nodes"
            if size.id != section.id:
                advice += ", which applies to each size of a list or pattern"
            message = f"min_nodes of {size.id} brings the nodes always kept to {kept.nodes}, which passes {cap}"
            findings.refuse(section.line_of("min_nodes"), message, advice)
            return
