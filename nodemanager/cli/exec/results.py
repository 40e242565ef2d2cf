"""Fetches a finished job's files."""

import filecmp
import shutil

from nodemanager.cli.exec.downloads import Download, Fetched
from nodemanager.cli.exec.journal import Journal
from nodemanager.cli.exec.plan import Plan
from nodemanager.cli.exec.workdir import OWN_PREFIX, OnProgress, Workdir


class Results:
    """One job's downloads. A row's arrive in a folder of their own first, so that they can't overwrite another's."""

    def __init__(self, plan: Plan, journal: Journal | None) -> None:
        self._plan, self._journal = plan, journal
        self._staging = plan.folder / f"{OWN_PREFIX}-{plan.id}"
        self._download = Download(plan.downloads, self._staging if journal else plan.folder)

    def fetch(self, workdir: Workdir, progress: OnProgress) -> tuple[Fetched, list[str]]:
        """Return what was fetched, and the warnings. After a lost connection, a second call goes on with it."""
        fetched = self._download.fetch(workdir, progress)
        warnings = []
        if fetched.skipped:
            warnings.append(f"{_some(fetched.skipped)} was left out, as a broken or circular link or a special file")
        if self._journal:
            files = [file for file in fetched.files if not self._has_come_back(file, fetched, self._journal)]
            if clashes := self._journal.place(self._plan, self._staging, files):
                warnings.append(f"other rows have {_some(clashes)} too, so each row's is in a folder with its name")
            shutil.rmtree(self._staging, ignore_errors=True)
        return fetched, warnings

    def _has_come_back(self, file: str, fetched: Fetched, journal: Journal) -> bool:
        """Whether a file is an untouched upload. Every row may have it, and it must not be moved as one row's."""
        here, upload = self._plan.folder / file, self._plan.upload
        if not here.is_file() or int(here.stat().st_mtime) != fetched.modified_at[file]:
            return False
        was_sent = upload.has(file) if upload else not journal.is_result(here)  # `attach` does not know the uploads
        return was_sent and filecmp.cmp(self._staging / file, here, shallow=False)


def _some(paths: list[str]) -> str:
    return paths[0] + (f" (and {len(paths) - 1:,} more)" if len(paths) > 1 else "")
