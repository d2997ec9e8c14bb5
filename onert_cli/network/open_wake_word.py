"""openWakeWord's front end: its two shared models, run on sound as its runtime runs them."""

import threading
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from onert_cli.backends.train.native import load_kernels
from onert_cli.compiler.lowering import lower
from onert_cli.data.sound.hearing import as_integers, whole_frames
from onert_cli.errors import ModelError
from onert_cli.executor.threads import Team
from onert_cli.formats import read_model
from onert_cli.formats.graphs import located
from onert_cli.ir import Array, Shape
from onert_cli.network.machine import BATCH_SIZE, Machine
from onert_cli.network.network import Network

WIDTH = 96
FILES = ("melspectrogram.tflite", "embedding_model.tflite")
# The runtime takes 80 ms at a time, with 30 ms of what came before. The mel model's floor follows each such chunk.
_STEP, _CHUNK = 1280, 1760
_MELS_IN_A_STEP, _MEL_BANDS, _MELS_IN_AN_EMBEDDING = 8, 32, 76
_CHUNKS_IN_AN_EMBEDDING, _AT_ONCE = 10, 32


class OpenWakeWord:
    title = "openWakeWord's mel and embedding models"
    dtype: "np.dtype[Any]" = np.dtype(np.float32)
    aligns_end, step, frame = True, _STEP, (_CHUNKS_IN_AN_EMBEDDING - 1) * _STEP + _CHUNK

    def __init__(self, folder: Path) -> None:
        self._mels = _Model(folder / FILES[0], (1, _CHUNK), _MELS_IN_A_STEP * _MEL_BANDS)
        self._embeddings = _Model(folder / FILES[1], (1, _MELS_IN_AN_EMBEDDING, _MEL_BANDS, 1), WIDTH)
        self._folder = folder

    @cached_property
    def _several(self) -> "_Model":
        """The embedding model has only convolutions, so on more frames it gives several embeddings for little more."""
        length = _MELS_IN_AN_EMBEDDING + (_AT_ONCE - 1) * _MELS_IN_A_STEP
        return _Model(self._folder / FILES[1], (1, length, _MEL_BANDS, 1), _AT_ONCE * WIDTH)

    def features(self, windows: Array) -> Array:
        return np.stack([self._embed(window) for window in windows])

    def stream(self, blocks: Iterable[Array]) -> Iterator[Array]:
        for stretch in whole_frames(blocks, self.frame, _STEP):
            mels = self._mel_frames(stretch)
            count = (len(mels) - _MELS_IN_AN_EMBEDDING) // _MELS_IN_A_STEP + 1
            mels = np.pad(mels, [(0, -count % _AT_ONCE * _MELS_IN_A_STEP), (0, 0)])
            stretches = sliding_window_view(mels, self._several.shape[1], 0).swapaxes(1, 2)
            yield self._several.run(stretches[:: _AT_ONCE * _MELS_IN_A_STEP]).reshape(-1, WIDTH)[:count]

    def _mel_frames(self, sound: Array) -> Array:
        """Without the first few, since each embedding is of the newest frames."""
        chunks = sliding_window_view(as_integers(sound).astype(np.float32), _CHUNK)[::_STEP]
        mels = self._mels.run(chunks).reshape(-1, _MEL_BANDS) / 10 + 2
        return mels[-_MELS_IN_AN_EMBEDDING % _MELS_IN_A_STEP :]

    def _embed(self, window: Array) -> Array:
        stretches = sliding_window_view(self._mel_frames(window), _MELS_IN_AN_EMBEDDING, 0).swapaxes(1, 2)
        return self._embeddings.run(stretches[::_MELS_IN_A_STEP])


class _Model:
    """Runs on whichever thread asks, one at a time."""

    def __init__(self, path: Path, shape: Shape, output_size: int) -> None:
        model, self.shape, self._lock = read_model(path).model, shape, threading.Lock()
        with located(str(path)):
            if len(model.main.inputs) != 1 or len(model.main.operands[model.main.inputs[0]].shape) != len(shape):
                raise ModelError(f"it is not openWakeWord's, which has one input of {list(shape)}")
            (self._input,) = model.main.inputs
            graph = lower(model, model.main.outputs[:1], {self._input: shape})
            if graph.operands[graph.outputs[0]].size != output_size:
                raise ModelError(f"it is not openWakeWord's, which gives {output_size} values")
        kernels = load_kernels()
        # A team of one has no threads to end.
        with Team(1, kernels) as team:
            machine = Machine(kernels, team, BATCH_SIZE, None)
        self._executor = Network(graph, [self._input], {}, [], 1).executor(machine)

    def run(self, rows: Array) -> Array:
        with self._lock:
            results = self._executor.run(len(rows), {self._input: np.ascontiguousarray(rows).reshape(-1, *self.shape)})
        return next(iter(results.values())).reshape(len(rows), -1)
