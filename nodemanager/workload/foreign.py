"""Recognises traces in formats that we don't read, so that the error can say what to give instead."""

import re

from nodemanager.workload.lines import Lines
from nodemanager.workload.source import Source
from nodemanager.workload.tables import HEADER_WITHIN

_SACCT = (
    "give the output of `sacct --allocations --parsable2 --noconvert "
    "--format JobID,State,Submit,Start,End,ElapsedRaw,TimelimitRaw,AllocCPUS,NNodes,ReqMem,ReqTRES,AllocTRES`"
)
_CSV = "give CSV with the header id,submit,runtime,cores,ram,time_limit"
_NEXTFLOW_ALONE = {"hash", "native_id", "realtime", "%cpu", "peak_rss", "rchar"}
_NEXTFLOW_COLUMNS = {*_NEXTFLOW_ALONE, "task_id", "process", "cpus"}
_SWF_ROW = re.compile(r"\s*(-?[0-9]+(\.[0-9]+)?\s+){18}")
_SLURM_JSON = re.compile(r'\s*\{\s*"(jobs"\s*:\s*\[|meta"\s*:\s*\{\s*"(plugins?|[Ss]lurm|client|command)")')
_SLURM_YAML = re.compile(r"(%YAML.*\n)?(---\n)?(jobs:\n *-|meta:\n +(plugins?|Slurm):)")
_LOOKED_AT = 2000  # characters of a line


def refuse_foreign(source: Source, lines: Lines) -> None:
    """Refuse a file with no header of ours if it is in a format that we recognise."""
    top = [line[:_LOOKED_AT] for line in lines.top(HEADER_WITHIN) if not line.isspace()]
    for pattern, option in ((_SLURM_JSON, "--json"), (_SLURM_YAML, "--yaml")):
        if pattern.match("".join(top)):
            source.give_up(None, f"looks like `sacct {option}`, which can't be read; {_SACCT}")
    if top and _is_nextflow_header(top[0]):
        source.give_up(
            None,
            f"looks like a Nextflow trace, which can't be read; {_CSV}, made from its task_id, submit, realtime, cpus, "
            "memory and time (list those in trace.fields), with times in seconds and ram in GiB",
        )
    if _SWF_ROW.fullmatch(next((line for line in lines if line.strip()[:1] not in ("", ";")), "")[:_LOOKED_AT]):
        source.give_up(
            None,
            f"looks like the Standard Workload Format (SWF), which can't be read; {_CSV}, made from its fields 1, 2, "
            "4, 5, 10 (KB for each core, where ram is the job's GiB) and 9, with an empty cell for -1",
        )


def _is_nextflow_header(line: str) -> bool:
    names = set(re.split(r'[\s,;|"]+', line))
    return bool(names & _NEXTFLOW_ALONE) and len(names & _NEXTFLOW_COLUMNS) > 1 and "{" not in line
