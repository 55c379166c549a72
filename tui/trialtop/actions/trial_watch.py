"""What the trial screen polls beside the steps. Each answer comes with what was wanted, since that may have changed."""

from pathlib import Path

from trialtop.actions.trial_files import preview
from trialtop.core.detail import TrialDetail, TrialFile
from trialtop.core.errors import Refusal
from trialtop.jobs.detail import read_detail


class ChosenDetail:
    """That of a trial that has ended is read once."""

    def __init__(self) -> None:
        self.wanted: tuple[Path, str, bool] | None = None  # its folder, its agent, and whether it runs
        self._read: tuple[object, TrialDetail] = None, TrialDetail()

    def poll(self) -> tuple[object, TrialDetail]:
        if (wanted := self.wanted) and (wanted[2] or wanted != self._read[0]):
            self._read = wanted, read_detail(wanted[0])
        return self._read


class ChosenFile:
    def __init__(self) -> None:
        self.wanted: tuple[Path, TrialFile] | None = None

    def poll(self) -> tuple[object, TrialFile | None, str, str]:
        """With its text, or why that cannot be shown."""
        if (wanted := self.wanted) is None:
            return None, None, "", ""
        folder, file = wanted
        try:
            return wanted, file, preview(folder, file.path), ""
        except Refusal as refusal:
            return wanted, file, "", str(refusal)
