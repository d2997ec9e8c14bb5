"""Augmentation of streams, which only those made of sound files have."""

from dataclasses import replace
from functools import partial

import numpy as np

from onert_cli.data.dataset import Dataset, Drawn
from onert_cli.data.sound.windows import KINDS
from onert_cli.data.source import original
from onert_cli.data.streams.dataset import Streams
from onert_cli.data.streams.labels import PeakLabels, StepLabels
from onert_cli.data.streams.sounds import SoundSteps, Variation
from onert_cli.data.streams.stretches import Stretches
from onert_cli.errors import UsageError
from onert_cli.ir import Array

REVERSE = "reverse"
# Features cost too much to make anew in each epoch, or for each seed.
_VERSIONS = 6
# Of the true clips, the share that is played backwards when there are no others.
_MOST_REVERSED = 0.4


def augment_streams(dataset: Streams, request: str, seed: int) -> tuple[Dataset, str]:
    (feed, *others), labels = dataset.feeds, dataset.labels[0]
    sounds, offered = original(feed.source), []
    if isinstance(sounds, SoundSteps) and not others and isinstance(labels, StepLabels) and not labels.are_by_step:
        offered = [kind for kind in KINDS if kind != "shift" or any(sounds.hearing.silence)]
    usual = offered * labels.are_classes
    if offered and isinstance(labels, PeakLabels):
        offered.append(REVERSE)
        usual += [REVERSE] * bool(_share_to_reverse(labels.positives))
    kinds = usual if request == "auto" else [kind for kind in request.split(",") if kind != "none"]
    if unfit := [kind for kind in kinds if kind not in offered]:
        raise UsageError(f"--augment {unfit[0]} is not for these streams, which take {','.join(offered) or 'none'}.")
    if not kinds or not isinstance(sounds, SoundSteps):
        return dataset, "none"

    def version(number: int) -> Drawn:
        reversals, takers = np.zeros(sounds.stream_count, bool), [each.take for each in dataset.labels]
        if REVERSE in kinds and isinstance(labels, PeakLabels):
            reversals = _choose_reversals(labels.positives, number)
            takers = [partial(labels.take, positives=labels.positives & ~reversals)]
        varied = sounds.varied(Variation(kinds, number, reversals))
        return Drawn([feed.reading(Stretches(varied, dataset.cut))], takers)

    in_use = ",".join(kind for kind in offered if kind in kinds)
    return replace(dataset, augmentation=lambda epoch: version((seed + epoch) % _VERSIONS)), in_use


def _share_to_reverse(positives: Array) -> float:
    """A word played backwards has the voice and the room of the true one, and stands in for missing other words."""
    return _MOST_REVERSED * max(0.0, 1 - int((~positives).sum()) / max(1, int(positives.sum())))


def _choose_reversals(positives: Array, version: int) -> Array:
    """Each clip has its turn in about as many versions as any other."""
    turns = (np.random.default_rng(0).random(len(positives)) + version / _VERSIONS) % 1
    return np.asarray(positives & (turns < (_share_to_reverse(positives) or _MOST_REVERSED / 2)))
