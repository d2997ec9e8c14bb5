"""`predict`: real-valued outputs."""

import zipfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from onert_cli.api.common import describe_inputs
from onert_cli.api.signatures import enter_signature, enter_without_data
from onert_cli.api.splits import part_to_predict
from onert_cli.data.dataset import Dataset
from onert_cli.data.naming import Port, as_labelled, find_output, named, output_ports, paths_in
from onert_cli.data.shapes import sample_shape
from onert_cli.data.source import Source, original
from onert_cli.data.streams.steps import Steps
from onert_cli.errors import UsageError
from onert_cli.events import Events
from onert_cli.files import atomic_file, check_destination, refuse_overwriting
from onert_cli.formats import ModelFile, read_model
from onert_cli.formats.manifest import refuse_replacing_manifests
from onert_cli.ir import Array, Model
from onert_cli.network.evidence import weigh_pixel_scale
from onert_cli.network.language.loading import find_language
from onert_cli.network.loader_choice import plain_loader
from onert_cli.network.loading import Loader
from onert_cli.network.machine import open_machine
from onert_cli.network.network import Network
from onert_cli.network.problem import Problem
from onert_cli.network.stream_loading import StreamLoader
from onert_cli.options import DataOptions, PathLike
from onert_cli.results import InputTreatment, PredictResult
from onert_cli.tasks.detection.finding import find_family
from onert_cli.tasks.triggers import Listening


@dataclass(frozen=True)
class Predictions:
    outputs: dict[str, Array]
    # Which one each row is for, if samples are files.
    files: Sequence[str]
    preprocessing: list[InputTreatment]
    # Those of the streams, if the rows are steps or have been put back into streams.
    lengths: Array | None = None

    def by_stream(self, steps: int) -> "Predictions":
        """[streams, steps, ...], with NaN after the end of a short stream, or -1 among integers."""
        assert self.lengths is not None
        are_real, outputs = np.arange(steps) < self.lengths[:, None], {}
        for name, rows in self.outputs.items():
            padding = np.array(np.nan if rows.dtype.kind in "fc" else -1).astype(rows.dtype)
            outputs[name] = np.full((*are_real.shape, *rows.shape[1:]), padding)
            outputs[name][are_real] = rows
        return replace(self, outputs=outputs)

    def describe(self, model: PathLike, output: PathLike | None, warnings: list[str]) -> PredictResult:
        shapes = {name: list(array.shape) for name, array in self.outputs.items()}
        samples = next(iter(shapes.values()))[0]
        result = PredictResult(
            model=str(model),
            output=None if output is None else str(output),
            samples=samples,
            shapes=shapes,
            preprocessing=self.preprocessing,
            warnings=warnings,
        )
        if self.lengths is not None:
            result["samples"], result["lengths"] = len(self.lengths), self.lengths.tolist()
        if self.files:
            result["files"] = list(self.files)
        return result


def wants_boxes(
    model: PathLike, tensors: Sequence[str], options: DataOptions, output: PathLike | None, draw: PathLike | None
) -> bool:
    """A detector's outputs can be had as arrays too."""
    if draw is not None or options.anchors is not None:
        refuse_tensors_with_boxes(tensors)
    if options.anchors is not None:
        return True
    if draw is None and (tensors or (output is not None and Path(output).suffix.lower() not in (".json", ".csv"))):
        return False
    return find_family(enter_without_data(read_model(model, options.member), options.signature)) is not None


def refuse_tensors_with_boxes(tensors: Sequence[str]) -> None:
    if tensors:
        raise UsageError("--tensor gives arrays, so it does not go with boxes, --draw or --anchors.")


@dataclass(frozen=True)
class PreparedPrediction:
    file: ModelFile
    problem: Problem
    dataset: Dataset
    network: Network
    listening: Listening | None

    @property
    def source(self) -> Source:
        return original(self.dataset.feeds[0].source)

    @cached_property
    def answered(self) -> Array:
        """For each row of the outputs, its sample in the source."""
        return self.dataset.answer_indices()

    def run(self, options: DataOptions, events: Events) -> Predictions:
        problem, dataset, network, source = self.problem, self.dataset, self.network, self.source
        names = [port.name for port in problem.outputs]
        arrays = [
            np.empty(
                (len(self.answered), *sample_shape(operand.shape, problem.per_run, name)),
                operand.runtime_dtype(np.dtype(np.float32)),
            )
            for name, operand in zip(names, (network.graph.operands[at] for at in network.graph.outputs), strict=True)
        ]
        if dataset.has_clips and len(dataset) > len(self.answered) and any(each.dtype.kind != "f" for each in arrays):
            raise UsageError("A long clip's answer is a mean over its windows, so name its scores with --tensor.")
        with open_machine(options, events) as machine:
            for doubt in weigh_pixel_scale(problem, network, machine, dataset) if source.is_image else ():
                events.warn(doubt.text)
            done = 0
            for values in dataset.by_answer(network.compute(machine, dataset, network.graph.outputs)):
                count = len(values[0])
                for array, rows in zip(arrays, values, strict=True):
                    array[done : done + count] = rows.reshape(count, *array.shape[1:])
                done += count
                events.progress("Predicting", done, len(arrays[0]))
        names = [name if names.count(name) == 1 else f"{name}#{place}" for place, name in enumerate(names)]
        outputs = dict(zip(names, arrays, strict=True))
        for name, array in outputs.items():
            if not np.isfinite(array).all():
                events.warn(f"'{name}' has values that are NaN or infinite.")
        firsts, lengths = (source.bounds[:-1], source.lengths) if isinstance(source, Steps) else (self.answered, None)
        files = [*map(source.locate, firsts.tolist())] if source.is_by_file else []
        return Predictions(outputs, files, describe_inputs(problem, dataset), lengths)


def prepare_prediction(
    model: PathLike,
    data: Any,
    tensors: Sequence[str],
    options: DataOptions,
    events: Events,
    output: PathLike | None,
    as_scores: bool = False,
) -> PreparedPrediction:
    """With `as_scores`, an output that gives only the winning class is replaced by the scores behind it."""
    data = part_to_predict(data, options, events)

    def load(loader: Loader) -> tuple[Problem, Dataset]:
        ports = _ports(loader.model, tensors)
        if as_scores:
            ports = list({port.tensor: port for port in (as_labelled(loader.model, each) for each in ports)}.values())
        return loader.unlabelled(named(data), ports)

    def loader_for(file: ModelFile, events: Events) -> Loader:
        return plain_loader(file, named(data), options, events)

    if options.positive is not None and not as_scores:
        raise UsageError("--positive names the class in a table of answers, and arrays have none.")
    file = read_model(model, options.member)
    if (decoder := find_language(file, named(data), [], options)) and decoder.has_cache:
        raise UsageError(f"{file.name} is a language model. It answers one text at a time, given with --prompt.")
    file = enter_signature(file, options, events, lambda loader: load(loader_for(loader.file, loader.events)))
    if output is not None:
        refuse_overwriting({"--output": output}, model, paths_in(data, *options.files))
        refuse_replacing_manifests({"--output": output})
        check_destination(output)
    problem, dataset = load(loader := loader_for(file, events))
    listening = loader.listening if isinstance(loader, StreamLoader) and not tensors else None
    return PreparedPrediction(file, problem, dataset, Network.build(file, problem), listening)


def run_predict(
    model: PathLike,
    data: Any,
    tensors: Sequence[str],
    options: DataOptions,
    events: Events,
    output: PathLike | None = None,
) -> Predictions:
    if output is not None and Path(output).suffix.lower() not in (".npy", ".npz", ""):
        raise UsageError(f"--output {output}: predictions are written as a .csv, .json, .npy or .npz file.")
    prepared = prepare_prediction(model, data, tensors, options, events, output)
    if output is not None and (count := len(prepared.problem.outputs)) > 1 and not _is_npz(output):
        raise UsageError(f"There are {count} outputs, so name a .npz file, or choose one with --tensor NAME.")
    predictions = prepared.run(options, events)
    if isinstance(prepared.source, Steps) and not prepared.source.is_bare:
        predictions = predictions.by_stream(prepared.source.padded_length)
    if output is not None:
        events.saving(output)
        _save(output, predictions.outputs)
    return predictions


def _ports(model: Model, tensors: Sequence[str]) -> list[Port]:
    return list(dict.fromkeys([find_output(model, name) for name in tensors] or output_ports(model)))


def _is_npz(path: PathLike) -> bool:
    return Path(path).suffix.lower() == ".npz"


def _save(path: PathLike, outputs: dict[str, Array]) -> None:
    with atomic_file(path) as file:
        if not _is_npz(path):
            _write_npy(file, next(iter(outputs.values())))
            return
        # Not np.savez, which takes some tensor names for its own arguments.
        with zipfile.ZipFile(file, "w") as archive:
            for name, array in outputs.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    _write_npy(member, array)


def _write_npy(file: IO[bytes], array: Array) -> None:
    """Not np.save, which writes through C's stdio and can miss that the disk is full."""
    npy.write_array_header_1_0(file, npy.header_data_from_array_1_0(array))
    file.write(array.reshape(-1).view(np.uint8).data)
