"""The errors that reach users. Each message says what, where, and what to do."""

from collections.abc import Mapping
from typing import Any


class OnertTrainError(Exception):
    """Base of every error that this package raises on purpose."""

    exit_code = 1


class ModelError(OnertTrainError):
    """The model file is damaged, unsupported or past a limit."""


class DataError(OnertTrainError):
    """The data or labels cannot be read, or do not fit the model."""


class DivergedError(OnertTrainError):
    """The loss or the weights stopped being finite."""


class UsageError(OnertTrainError):
    """The arguments are out of range or contradict each other."""

    exit_code = 2


class MissingLabelsError(UsageError):
    """There are no labels, and the data brings none."""


class UnknownOptionError(UsageError, TypeError):
    """A function was given a keyword that it does not have, which Python callers also know as a TypeError."""


class RejectedError(OnertTrainError):
    """The model failed a gate, or never beat the one it started from. `result` has the scores."""

    exit_code = 3

    def __init__(self, message: str, result: Mapping[str, Any]) -> None:
        super().__init__(message)
        self.result = dict(result)

    def __reduce__(self) -> tuple[Any, ...]:
        # So that it can come back from a worker of a process pool.
        return type(self), (str(self), self.result)


class CheckpointError(OnertTrainError):
    """The checkpoint is damaged, or belongs to another run."""


class StoppedError(OnertTrainError):
    """The process was asked to terminate."""

    exit_code = 143
