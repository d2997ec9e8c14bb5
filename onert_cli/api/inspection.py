"""`inspect`: what a model is, and what training it would involve."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from onert_cli.api.language import TOKEN_BYTES, decoder_to_inspect, describe_language, with_language_defaults
from onert_cli.api.signatures import describe_signatures, enter_without_data
from onert_cli.api.suggestion import suggest_fit
from onert_cli.api.training_outlook import add_layers, add_memory
from onert_cli.compiler.endings import find_ending
from onert_cli.compiler.lowering import lower
from onert_cli.compiler.state import make_explicit
from onert_cli.compiler.streaming import Call
from onert_cli.compiler.support import find_blockers, reachable_ends, usable_tensors
from onert_cli.data.inputs import declared_shape
from onert_cli.data.naming import Port, input_ports, output_ports
from onert_cli.data.shapes import FREE
from onert_cli.errors import DataError, ModelError
from onert_cli.events import Events
from onert_cli.formats import ModelDescription, ModelFile, read_description, read_model
from onert_cli.formats.detector_labels import read_detector_labels
from onert_cli.formats.input_metadata import describe_inputs
from onert_cli.ir import Model, Operand, Shape, TrainableGraph
from onert_cli.ir.decisions import scores_behind
from onert_cli.network.feedback import suggest_feedback, with_feedback
from onert_cli.network.language.decoder import Decoder
from onert_cli.network.listening import find_listening
from onert_cli.network.network import Network
from onert_cli.network.stream_loading import USUAL_STEPS
from onert_cli.onert.circle_plus import read_circle_plus
from onert_cli.options import PathLike, SelectionOptions
from onert_cli.tasks.detection.family import Family
from onert_cli.tasks.detection.finding import find_family
from onert_cli.tasks.detection.task import Detection
from onert_cli.tasks.language import Language
from onert_cli.tasks.outputs import Output
from onert_cli.tasks.recognition import usual_task
from onert_cli.tasks.segmentation import Segmentation, suggests_masks
from onert_cli.tasks.triggers import Listening
from onert_cli.tasks.wake_word import WakeWord
from onert_cli.wording import plural

# For a free axis that the file stores as 1. The first survives five halvings; a position table may need less.
_ASSUMED_LENGTHS = (96, 32, 8, 1)


def run_inspect(model: PathLike, with_plan: bool, options: SelectionOptions, events: Events) -> dict[str, Any]:
    file = enter_without_data(read_model(model, options.member), options.signature)
    decoder = decoder_to_inspect(file, options, events)
    file = file.entered_at(decoder.subgraph) if decoder else file
    file = with_feedback(file, options.state)
    description = read_description(file)
    result = _describe_file(model, file, description)
    if decoder is not None:
        _add_language(result, file, decoder, with_plan, options, events)
    else:
        _add_state(result, file)
        _add_training(result, file, with_plan, options, events)
        for problem in description.problems:
            events.warn(problem)
    return result | {"warnings": events.warnings}


def _describe_file(model: PathLike, file: ModelFile, description: ModelDescription) -> dict[str, Any]:
    main, described = file.model.main, describe_inputs(file)
    # Those that are fed back are listed too.
    plain = file.fed_back(()).model
    inputs = [_describe_port(port, main.operands[port.tensor]) for port in input_ports(plain)]
    outputs = [_describe_port(port, main.operands[port.tensor]) for port in output_ports(plain)]
    for position, normalization in description.normalization.items():
        inputs[position]["normalization"] = {"mean": list(normalization.mean), "std": list(normalization.std)}
    for position, audio in described.audio.items():
        if position < len(inputs):
            inputs[position] |= audio._asdict()
    for position, labels in description.labels.items():
        outputs[position]["labels"] = list(labels)
    result: dict[str, Any] = {
        "model": str(model),
        "format": file.format,
        "signatures": describe_signatures(file.model),
        "signature": file.model.signature,
        "inputs": inputs,
        "outputs": outputs,
        "operators": sum(len(graph.operations) for graph in file.model.subgraphs),
        "task": None,
        "layers": [],
        "trainable_parameters": 0,
        "blockers": find_blockers(file.model, main.outputs),
    }
    if described.tokenizer is not None:
        result["tokenizer"] = described.tokenizer.member
    if member := (file.package and file.package.model) or (file.c_array and file.c_array.name):
        result["member"] = member
    if (stored := read_circle_plus(file)) is not None:
        result["circle_plus"] = vars(stored) | {"trainable_ops": list(stored.trainable_ops)}
    return result


def _add_training(
    result: dict[str, Any], file: ModelFile, with_plan: bool, options: SelectionOptions, events: Events
) -> None:
    main = file.model.main
    fed_back = set(main.outputs) - {port.tensor for port in output_ports(file.model)}
    ends = list(dict.fromkeys(scores_behind(main, at) for at in reachable_ends(file.model) if at not in fed_back))
    if inner := usable_tensors(file.model):
        result["usable_tensors"] = inner
    try:
        if not find_blockers(file.model, ends):
            trainable = add_layers(result, file, _lower_without_data(file.model, ends, events), options, events)
            result["task"] = " + ".join(dict.fromkeys(_attach_usual_tasks(trainable.graph))) or None
            network = Network(trainable.graph, entries=(), layouts={}, objectives=(), per_run=1)
            add_memory(result, file, trainable, network, with_plan, options, events)
        if family := find_family(file):
            result |= {"task": Detection.name, "detector": _describe_detector(file, family)}
    except ModelError as error:
        result["blockers"].append(str(error))
    if not result["blockers"] and (listening := find_listening(file)):
        result |= {"task": WakeWord.name, "wake_word": _describe_listening(listening)}
    if result["trainable_parameters"] and (not result["blockers"] or "detector" in result):
        result["fit_command"] = suggest_fit(result["model"], file, result, options)


def _add_language(
    result: dict[str, Any],
    file: ModelFile,
    decoder: Decoder,
    with_plan: bool,
    options: SelectionOptions,
    events: Events,
) -> None:
    result["task"] = Language.name
    try:
        if not result["blockers"]:
            result["language"], network = describe_language(file, decoder, events)
            options = with_language_defaults(options)
            trainable = add_layers(result, file, network.graph, options, events)
            add_memory(result, file, trainable, network, with_plan, options, events)
            result["memory_bytes"] += TOKEN_BYTES * decoder.vocabulary
            result["fit_command"] = suggest_fit(result["model"], file, result, options)
    except (ModelError, DataError) as error:
        result["blockers"].append(str(error))


def _add_state(result: dict[str, Any], file: ModelFile) -> None:
    explicit = make_explicit(file.model)
    if explicit.needs_streams:
        operands = explicit.model.main.operands
        result["state"] = [
            {
                "name": each.name,
                "kind": each.kind,
                "shape": list(operands[each.old].shape),
                "dtype": operands[each.old].type,
            }
            for each in explicit.states
        ]
    if not file.model.feedback and (pairs := suggest_feedback(file.model)):
        result["suggested_state"] = [f"{old.name}={new.name}" for old, new in pairs]


def _describe_listening(listening: Listening) -> dict[str, Any]:
    manifest = listening.manifest
    return {
        "word": manifest and manifest.word,
        "manifest": manifest and str(manifest.path),
        "cutoff": listening.cutoff,
        "window": listening.window,
        "frontend": listening.front_end,
    }


def _describe_detector(file: ModelFile, family: Family) -> dict[str, Any]:
    detector = family.detector
    return {
        "family": detector.family,
        "classes": detector.class_count,
        "class_names": list(read_detector_labels(file, detector.class_count)),
        "max_detections": family.most_found,
        "text": f"{family.title} for {plural(detector.class_count, 'class')}, with {family.describe()}",
    }


def _describe_port(port: Port, operand: Operand) -> dict[str, Any]:
    described: dict[str, Any] = {
        "name": port.name,
        "tensor": operand.name,
        "position": port.position,
        "shape": list(operand.shape),
        "shape_signature": list(operand.signature or operand.shape),
        "dtype": operand.type,
    }
    if operand.quantization is not None:
        described["scale"] = float(operand.quantization.scale[0])
        described["zero_point"] = int(operand.quantization.zero_point[0])
    return described


def _lower_without_data(model: Model, ends: Sequence[int], events: Events) -> TrainableGraph:
    if make_explicit(model).needs_streams:
        call = Call(model, ends)
        steps = max(2, min(USUAL_STEPS, call.most_steps))
        events.note(f"The model keeps state between calls. The figures here are for a stretch of {steps} steps.")
        return call.over(steps)
    inputs = {index: model.main.operands[index] for index in model.main.inputs}
    guesses = [{index: _assumed_shape(x, length) for index, x in inputs.items()} for length in _ASSUMED_LENGTHS]
    for shapes in guesses:
        if shapes == guesses[-1]:
            break
        with suppress(ModelError):
            graph = lower(model, ends, shapes)
            shown = ", ".join(str(list(shape)) for shape in shapes.values())
            events.note(f"The data decides the lengths of the free axes. The figures here are for {shown}.")
            return graph
    return lower(model, ends)


def _assumed_shape(operand: Operand, free_length: int) -> Shape:
    lengths = zip(operand.shape, declared_shape(operand), strict=True)
    return tuple(free_length if (stored, declared) == (1, FREE) else stored for stored, declared in lengths)


def _attach_usual_tasks(graph: TrainableGraph) -> list[str]:
    """Gives their names."""
    producers, names = graph.producers(), []
    for output in list(graph.outputs):
        operand, ending = graph.operands[output], find_ending(graph, output, producers)
        if operand.is_real and operand.size and operand.per_sample:
            port = Port(output, (operand.name,), None)
            whole = Output(port, operand, (operand.size,), [0], ending.kind if ending else None)
            name = usual_task(whole).attach(graph, producers, output, 1).task.name
            picture = graph.operands[graph.inputs[0]].shape
            names.append(Segmentation.name if suggests_masks(whole, picture) else name)
    return names
