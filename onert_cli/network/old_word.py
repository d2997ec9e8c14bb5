"""A model that is taught a new word goes on triggering on its old one, unless that is among the negatives.

Users rarely have clips of it. So some of their own are changed, by the gradient at the input, until they trigger the
starting model, and those stand in for it.
"""

from dataclasses import dataclass, replace

import numpy as np

from onert_cli.compiler.plan import compile_graph
from onert_cli.compiler.sizing import choose_sizing
from onert_cli.data.dataset import Dataset
from onert_cli.data.inputs import Feed
from onert_cli.data.readers import ArraySource
from onert_cli.data.streams.dataset import Streams
from onert_cli.data.streams.labels import IS_POSITIVE, PeakLabels
from onert_cli.data.streams.stretches import Cut
from onert_cli.events import Events
from onert_cli.executor.executor import Executor
from onert_cli.formats import ModelFile
from onert_cli.formats.label_files import model_path
from onert_cli.ir import Array
from onert_cli.network.machine import Machine
from onert_cli.network.network import Network
from onert_cli.network.scoring import score
from onert_cli.tasks.wake_word import WakeWord, is_same_word

# A folder of such a name says nothing of its word.
PLAIN_NAMES = ("1", "positive", "positives", "pos", "true", "wake", "wakeword", "word", "clips")
# A model that finds this share of the true clips is for their word, if in an accent that it has trouble with.
_KNOWS_THE_WORD = 0.15
_SCORED_CLIPS, _ENOUGH_OLD_CLIPS, _STAND_INS = 400, 8, 48
# A change moves no value by more than this share of the data's spread, and they end at this loss.
_CHANGES, _STEP, _SURE_LOSS = 80, 0.3, 1e-6


@dataclass(frozen=True)
class WordChange:
    is_new: bool = False
    # Negatives to train on beside the user's own.
    stand_ins: Dataset | None = None


def plan_word_change(file: ModelFile, network: Network, machine: Machine, data: Dataset, events: Events) -> WordChange:
    task = network.tasks[0]
    if not isinstance(task, WakeWord) or not isinstance(data, Streams):
        return WordChange()
    manifest = task.listening.manifest
    old_word = manifest.word if manifest else model_path(file).name.partition(".")[0].partition("_v")[0]
    if is_same_word(task.class_name(1), old_word):
        return WordChange()
    start = score(network, network.executor(machine), data.at_most_answers(_SCORED_CLIPS, 0), machine.batch_size)
    if (start["found"] or 0) >= _KNOWS_THE_WORD:
        return WordChange()
    if start["false_trigger_count"] >= _ENOUGH_OLD_CLIPS:
        return WordChange(is_new=True)
    negatives, chosen = data.subset(np.flatnonzero(data.classes() == 0)), data.across_classes(_STAND_INS)
    if not network.graph.states and len(negatives):
        chosen = negatives.at_most(_STAND_INS, 0)
    values = _triggering(network, machine, chosen, task.listening.cutoff)
    doubt = "Made-up sounds stand in for that, but it" if len(values) else "That"
    events.warn(
        f"The word is new to the model, and the negatives seem to lack its old one. {doubt} may still trigger the "
        "model: add clips of it, or test it."
    )
    return WordChange(True, _stand_ins(task, chosen.feeds[0], values, data.cut.length) if len(values) else None)


def _stand_ins(task: WakeWord, feed: Feed, values: Array, length: int) -> Dataset:
    name, cut = "the stand-ins for the old word", Cut(np.arange(len(values) + 1) * length, length)
    steps = Feed(feed.spec, ArraySource(values.reshape(-1, *feed.spec.sample_shape), name), None)
    labels = task.read_labels(ArraySource(np.zeros(len(values), np.uint8), name))
    return Streams.of([steps], [PeakLabels(labels, cut)], cut)


def _triggering(network: Network, machine: Machine, chosen: Dataset, cutoff: float) -> Array:
    """Those that never come to trigger it are left out: they may be true clips still."""
    (entry,), (batch,) = network.entries, chosen.in_order(len(chosen))
    values, quantization = batch.inputs[0][:], chosen.feeds[0].spec.operand.quantization
    if quantization is not None and values.dtype.kind != "f":
        values = quantization.dequantize(values, values.ndim)
    frames = values.astype(np.float32).reshape(len(chosen), -1, values.shape[-1])
    if not network.graph.states:
        # Each step then has a window of its own, and all but one would go on holding the new word.
        are_true = batch.expected[0][:, IS_POSITIVE] > 0
        frames[are_true] = frames[are_true, ::-1]
    values = frames.reshape(len(chosen), -1)
    low, high, step = values.min(), values.max(), _STEP * values.std()
    batch.expected[0][:, IS_POSITIVE] = 1
    inputs, gradient = network.inputs_of(batch, 1.0) | {entry: values}, np.zeros_like(values)
    plan = compile_graph(replace(network.graph, outputs=network.losses), machine.kernels, differentiated_inputs=[entry])
    executor = Executor(plan, machine.team, choose_sizing(plan, len(chosen), machine.team.size))
    for _ in range(_CHANGES):
        (losses,) = executor.run(len(chosen), inputs, True, {entry: gradient}).values()
        values -= step * (losses > _SURE_LOSS) * gradient / (np.abs(gradient).max(1, keepdims=True) + 1e-30)
        np.clip(values, low, high, out=values)
    return np.asarray(values[losses.ravel() < -np.log(cutoff)])
