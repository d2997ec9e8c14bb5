"""Shows a run as it goes: notes and epochs as plain lines, and on a terminal a progress bar too."""

import math
import signal
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar, cast

from onert_cli.api.watching import ProgressBar
from onert_cli.cli.streams import print_json, say
from onert_cli.errors import RejectedError
from onert_cli.events import Events
from onert_cli.files import is_stream
from onert_cli.metrics import figures, format_metric
from onert_cli.options import PathLike
from onert_cli.results import Epoch, FitPlan
from onert_cli.wording import plural, printable, sample_noun

_MOST_NAMED_CLASSES = _MOST_EPOCH_LINES = 20
_UNREMARKABLE = (("ranks", 1), ("augment", "none"), ("ranges", "keep"), ("ranges", "auto"))

Result = TypeVar("Result", bound=Mapping[str, Any])


class Terminal(Events):
    def __init__(self, as_json: bool, quiet: bool, silent: bool = False, thins_epochs: bool = False) -> None:
        """With `thins_epochs`, a long run shows only its first epoch, its last, and some evenly between."""
        super().__init__()
        self._thins_epochs = thins_epochs
        self.as_json, self.quiet, self.silent = as_json, quiet or silent, silent
        self._shows_bar = sys.stderr is not None and sys.stderr.isatty() and not self.quiet
        self._noted: set[str] = set()
        self._bar = ProgressBar()
        # A non-zero exit promises that nothing was written, so after that nothing may cause one.
        self._can_fail = True

    def present(self, work: Callable[[], Result], show: Callable[[Result], Iterable[str]]) -> None:
        """Do the work and print its result. A rejected model's scores are shown too."""
        try:
            result = work()
        except RejectedError as error:
            self._print(show(cast(Result, error.result)))
            raise
        finally:
            self._bar.end()
        if self.as_json and not self.silent:
            print_json(result, self._can_fail)
        self._print(show(result))

    def _print(self, lines: Iterable[str]) -> None:
        self._bar.end()
        if not self.as_json and not self.quiet:
            say("\n".join(lines), essential=self._can_fail)

    def _tell(self, text: str) -> None:
        self._bar.end()
        say(printable(text), err=True)

    def show_warning(self, text: str) -> None:
        if not self.silent:
            self._tell(f"Warning: {text}")

    def note(self, text: str) -> None:
        if not self.quiet and text not in self._noted:
            self._noted.add(text)
            self._tell(text)

    def settled(self, plan: FitPlan) -> None:
        if names := plan.get("class_names"):
            listed = ", ".join(f"{index}={name}" for index, name in enumerate(names[:_MOST_NAMED_CLASSES]))
            more = f", ... {len(names) - 1}={names[-1]}" if len(names) > _MOST_NAMED_CLASSES else ""
            self.note(f"Classes: {listed}{more}")
        if search := plan.get("search"):
            self.note(
                f"Chose the settings from {plural(search['trials'], 'trial')}, with {search['steps']:,} steps in all."
            )
        parameters = plural(plan["trainable_parameters"], "parameter")
        windows = f", in {plural(plan['windows'], 'window')}" if "windows" in plan else ""
        windows += f", with {plural(plan['steps'], 'step')}" if "steps" in plan else ""
        self.note(f"Training {parameters} of {plan['model']} on {plural(plan['samples'], sample_noun(plan))}{windows}")
        settings = plan["settings"]
        shown = [
            f"{name.replace('_', '-')} {value}"
            for name, value in settings.items()
            if (value or name == "epochs") and name not in ("shuffle", "rules") and (name, value) not in _UNREMARKABLE
        ]
        self.note("Settings: " + ", ".join(shown if settings["shuffle"] else [*shown, "no-shuffle"]))

    def epoch(self, record: Epoch, total: int) -> None:
        interval = math.ceil(total / _MOST_EPOCH_LINES) if self._thins_epochs else 1
        if record["epoch"] % interval and record["epoch"] not in (1, total):
            return
        shown = "  ".join(f"{name} {format_metric(name, value)}" for name, value in figures(record).items())
        self.note(
            f"Epoch {record['epoch']}/{total}  {shown}  {record['seconds']:.1f} s  {record['step_ms']:.1f} ms/step"
        )

    def progress(self, activity: str, done: int, total: int, loss: float | None = None) -> None:
        if self._shows_bar:
            self._bar.show(activity, done, total, loss)

    def saving(self, *paths: PathLike) -> None:
        # Writing into a pipe can block for ever, so that must stay interruptible.
        if not any(map(is_stream, paths)):
            self._can_fail = False
            for number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(number, signal.SIG_IGN)
