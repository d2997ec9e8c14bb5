"""When a listening application triggers: as the mean of the last few scores passes a cutoff."""

import math
from dataclasses import dataclass

import numpy as np

from onert_cli.formats.manifest import Manifest
from onert_cli.ir import Array

# Applications stay deaf for about this long after a trigger, so that one word makes one.
_DEAF_SECONDS = 1.0


@dataclass(frozen=True)
class Listening:
    cutoff: float = 0.5
    # How many scores are averaged.
    window: int = 1
    manifest: Manifest | None = None
    # As --frontend would name it.
    front_end: str | None = None
    # The data settles these: from one step to the next, and the silence that is put around each clip and before it.
    step_seconds: float = 0.0
    silent_seconds: float = 0.0
    leading_steps: int = 0

    def seconds_in(self, steps: Array | int) -> Array:
        """Of the recordings themselves, in streams of so many steps."""
        return np.asarray(steps * self.step_seconds - self.silent_seconds)

    def smoothed(self, scores: Array) -> Array:
        """From the first whole window on."""
        if len(scores) < self.window:
            return scores[:0]
        return np.convolve(scores, np.ones(self.window), "valid") / self.window


class Triggers:
    """Of one stream, whose scores come piece by piece."""

    def __init__(self, listening: Listening) -> None:
        self._listening, self._recent, self._last_trigger = listening, np.empty(0, np.float32), -math.inf
        self.steps, self.peak, self.peak_step, self.count = 0, 0.0, 0, 0

    def add(self, scores: Array) -> "Triggers":
        self.steps += len(scores)
        listening, scores = self._listening, np.concatenate([self._recent, scores])
        means = listening.smoothed(scores)
        first, self._recent = self.steps - len(means), scores[len(means) :]
        if len(means) and means.max() > self.peak:
            self.peak, self.peak_step = float(means.max()), first + int(means.argmax())
        for step in (first + np.flatnonzero(means > listening.cutoff)).tolist():
            if (step - self._last_trigger) * listening.step_seconds > _DEAF_SECONDS:
                self.count, self._last_trigger = self.count + 1, step
        return self

    @property
    def seconds(self) -> float:
        return max(self._listening.step_seconds, float(self._listening.seconds_in(self.steps)))
