"""What the jobs of one `exec` or `attach` have in common."""

from dataclasses import dataclass
from pathlib import Path

from nodemanager.cli.exec.daemon_calls import DaemonCalls
from nodemanager.cli.exec.journal import Journal
from nodemanager.cli.exec.stand_in import StandIn


@dataclass(frozen=True, slots=True)
class Setting:
    daemon: DaemonCalls
    identity_file: Path | None
    journal: Journal | None
    may_run_here: bool  # if a node is simulated
    stand_in: StandIn
    streams: bool  # there is one job, whose connection stays open for its output
