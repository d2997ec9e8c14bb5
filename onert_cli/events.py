"""What a run has to say while it works. The library only collects it; the command line shows it."""

import os

from onert_cli.results import Epoch, FitPlan


class Events:
    def __init__(self) -> None:
        self.warnings: list[str] = []

    def warn(self, text: str) -> None:
        if text not in self.warnings:
            self.warnings.append(text)
            self.show_warning(text)

    def show_warning(self, text: str) -> None:
        """Called once for each distinct warning."""

    def note(self, text: str) -> None:
        """Something decided on the user's behalf."""

    def settled(self, plan: FitPlan) -> None:
        """The settings are chosen and training is about to start."""

    def progress(self, activity: str, done: int, total: int, loss: float | None = None) -> None:
        """A batch is done."""

    def epoch(self, record: Epoch, total: int) -> None:
        """An epoch is done."""

    def wants_stop(self) -> bool:
        """Whether training should end with the epoch that is just done."""
        return False

    def saving(self, *paths: str | os.PathLike[str]) -> None:
        """The results are about to be written, which is the last thing that can fail."""
