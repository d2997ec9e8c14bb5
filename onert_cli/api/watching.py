"""Lets a caller watch a run: by a progress bar, if it asks for one, and by a function that hears of each epoch."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from onert_cli.errors import UsageError
from onert_cli.events import Events
from onert_cli.metrics import format_metric
from onert_cli.results import Epoch

if TYPE_CHECKING:
    from rich.progress import Progress

EpochCallback = Callable[[dict[str, Any]], object]


class ProgressBar:
    """On stderr, or in a notebook. With `stays`, each activity leaves its finished bar behind."""

    def __init__(self, stays: bool = False) -> None:
        self._stays = stays
        self._bar: Progress | None = None

    def show(self, activity: str, done: int, total: int, loss: float | None) -> None:
        if self._bar is None:
            # Here, so that a run without a bar does not pay for the import.
            from rich.console import Console
            from rich.progress import Progress

            self._bar = Progress(
                console=Console(stderr=True), transient=not self._stays, redirect_stdout=False, refresh_per_second=5
            )
            self._bar.add_task("")
            self._bar.start()
        described = activity if loss is None else f"{activity}  loss {format_metric('loss', loss)}"
        self._bar.update(self._bar.task_ids[0], description=described, completed=done, total=total)
        if done == total:
            self.end()

    def end(self) -> None:
        if self._bar is not None:
            self._bar.stop()
            self._bar = None


class Watcher(Events):
    def __init__(self, shows_bar: bool = False, on_epoch: EpochCallback | None = None) -> None:
        super().__init__()
        if on_epoch is not None and not callable(on_epoch):
            raise UsageError(f"on_epoch must be a function, not {on_epoch!r}.")
        self._bar, self._on_epoch, self._stops = ProgressBar(stays=True) if shows_bar else None, on_epoch, False

    def __enter__(self) -> "Watcher":
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.end()

    def progress(self, activity: str, done: int, total: int, loss: float | None = None) -> None:
        if self._bar is not None:
            self._bar.show(activity, done, total, loss)

    def epoch(self, record: Epoch, total: int) -> None:
        if self._on_epoch is not None:
            # Only a plain yes, so that what a logging call happens to return stops nothing.
            answer = self._on_epoch(dict(record))
            self._stops = isinstance(answer, bool | np.bool_) and bool(answer)

    def wants_stop(self) -> bool:
        return self._stops
