"""`inspect`: what a model is, and what training it would involve."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from onert_cli.api.language import TOKEN_BYTES, decoder_to_inspect, describe_language, with_language_defaults
from onert_cli.api.signatures import describe_signatures, enter_without_data
from onert_cli.api.suggestion import suggest_fit
from onert_cli.compiler.adapters import adapt
from onert_cli.compiler.endings import find_ending
from onert_cli.compiler.footprint import fit_in_memory, memory_needed, memory_to_write, resident_bytes
from onert_cli.compiler.lowering import lower
from onert_cli.compiler.memory import Arena
from onert_cli.compiler.plan import Plan, compile_graph
from onert_cli.compiler.selection import empty_selection_error, explain_cut_offs, select_weights
from onert_cli.compiler.sizing import choose_sizing, multiply_adds
from onert_cli.compiler.state import make_explicit
from onert_cli.compiler.streaming import Call
from onert_cli.compiler.support import find_blockers, reachable_ends, usable_tensors
from onert_cli.compiler.weights import Weight, WeightedLayer, find_layers
from onert_cli.data.inputs import declared_shape
from onert_cli.data.naming import Port, input_ports, output_ports
from onert_cli.data.shapes import FREE
from onert_cli.errors import DataError, ModelError
from onert_cli.events import Events
from onert_cli.executor.packing import bound_bytes
from onert_cli.formats import ModelFile, read_description, read_model
from onert_cli.formats.detector_labels import read_detector_labels
from onert_cli.formats.input_metadata import describe_inputs
from onert_cli.ir import Model, Operand, Shape, TrainableGraph
from onert_cli.ir.codecs import describe_scheme
from onert_cli.ir.decisions import scores_behind
from onert_cli.network.feedback import suggest_feedback, with_feedback
from onert_cli.network.language.decoder import Decoder
from onert_cli.network.listening import find_listening
from onert_cli.network.machine import SMALL_BATCH_SIZE, open_machine
from onert_cli.network.network import Network
from onert_cli.network.stream_loading import USUAL_STEPS
from onert_cli.onert.circle_plus import read_circle_plus
from onert_cli.onert.settings import stored_selection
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
    plain, file = file, with_feedback(file, options.state)
    description, stored, main = read_description(file), read_circle_plus(file), file.model.main
    inputs = [_describe_port(port, main.operands[port.tensor]) for port in input_ports(plain.model)]
    outputs = [_describe_port(port, main.operands[port.tensor]) for port in output_ports(plain.model)]
    for position, normalization in description.normalization.items():
        inputs[position]["normalization"] = {"mean": list(normalization.mean), "std": list(normalization.std)}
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
    described = describe_inputs(file)
    for position, audio in described.audio.items():
        if position < len(inputs):
            inputs[position] |= audio._asdict()
    if described.tokenizer is not None:
        result["tokenizer"] = described.tokenizer.member
    if member := (file.package and file.package.model) or (file.c_array and file.c_array.name):
        result["member"] = member
    if stored is not None:
        result["circle_plus"] = vars(stored) | {"trainable_ops": list(stored.trainable_ops)}
    if decoder is not None:
        return _as_language(result, file, decoder, with_plan, options, events) | {"warnings": events.warnings}
    _add_state(result, file)
    fed_back = set(main.outputs) - {port.tensor for port in output_ports(file.model)}
    ends = list(dict.fromkeys(scores_behind(main, at) for at in reachable_ends(file.model) if at not in fed_back))
    if inner := usable_tensors(file.model):
        result["usable_tensors"] = inner
    try:
        if not find_blockers(file.model, ends):
            _add_training(result, file, _lower_without_data(file.model, ends, events), with_plan, options, events)
        if family := find_family(file):
            result |= {"task": Detection.name, "detector": _describe_detector(file, family)}
    except ModelError as error:
        result["blockers"].append(str(error))
    if not result["blockers"] and (listening := find_listening(file)):
        result |= {"task": WakeWord.name, "wake_word": _describe_listening(listening)}
    if result["trainable_parameters"] and (not result["blockers"] or "detector" in result):
        result["fit_command"] = suggest_fit(model, file, result, options)
    for problem in description.problems:
        events.warn(problem)
    return result | {"warnings": events.warnings}


def _as_language(
    result: dict[str, Any],
    file: ModelFile,
    decoder: Decoder,
    with_plan: bool,
    options: SelectionOptions,
    events: Events,
) -> dict[str, Any]:
    result["task"] = Language.name
    try:
        if not result["blockers"]:
            result["language"], network = describe_language(file, decoder, events)
            _add_training(result, file, network.graph, with_plan, with_language_defaults(options), events, network)
            result["memory_bytes"] += TOKEN_BYTES * decoder.vocabulary
            result["fit_command"] = suggest_fit(result["model"], file, result, options)
    except (ModelError, DataError) as error:
        result["blockers"].append(str(error))
    return result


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


def _add_training(
    result: dict[str, Any],
    file: ModelFile,
    graph: TrainableGraph,
    with_plan: bool,
    options: SelectionOptions,
    events: Events,
    network: Network | None = None,
) -> None:
    """With a `network`, the graph has its loss already."""
    stored, layers = read_circle_plus(file), find_layers(file.model, graph, graph.outputs)
    weights: Sequence[Weight] = select_weights(layers, stored_selection(options, file))
    work, merged = multiply_adds(graph), []
    if options.lora and weights:
        adapted = adapt(graph, layers, weights, options.lora)
        graph, weights, merged = adapted.graph, adapted.weights, [each.frozen for each in adapted.adapters]
    updated, chosen = [each.operand for each in weights], {each.operand for each in (*weights, *merged)}
    result["layers"] = [_describe_layer(graph, layer, chosen) for layer in layers]
    result["trainable_parameters"] = sum(graph.operands[index].size for index in updated)
    result["multiply_adds"] = work
    for warning in explain_cut_offs(layers):
        events.warn(warning)
    if not result["blockers"] and not any(weight.trainable for layer in layers for weight in layer.weights):
        result["blockers"].append(str(empty_selection_error(layers)))
    if network is None:
        result["task"] = " + ".join(dict.fromkeys(_attach_usual_tasks(graph))) or None
    batch_size = options.batch_size or (stored.batch_size if stored else None)
    batch_size = batch_size or (SMALL_BATCH_SIZE if graph.states else None)
    with open_machine(replace(options, batch_size=batch_size), events) as machine:
        plan = compile_graph(graph, machine.kernels, updated)
        if network is None:
            sizing = choose_sizing(plan, machine.batch_size, machine.team.size, options.micro_batch)
        else:
            sizing = network.sizing(plan, machine)
    plan, arena = fit_in_memory(plan, sizing)
    running = memory_needed(plan, sizing, arena) + resident_bytes(graph, len(file.content), updated)
    running += bound_bytes(plan) if network and network.packing else 0
    result["memory_bytes"] = max(running, memory_to_write(graph, len(file.content), chosen))
    if with_plan:
        result["plan"] = vars(sizing) | {"kernels": machine.kernels.name} | _describe_plan(plan, arena)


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


def _describe_layer(graph: TrainableGraph, layer: WeightedLayer, updated: Collection[int]) -> dict[str, Any]:
    weights = [
        {
            "name": weight.name,
            "shape": list(graph.operands[weight.operand].shape),
            "scheme": describe_scheme(graph.operands[weight.operand]),
            "trainable": weight.operand in updated,
            "reason": None if weight.operand in updated else weight.fixed_as or weight.cut_off or "not chosen",
        }
        for weight in layer.weights
    ]
    sizes = [graph.operands[weight.operand].size for weight in layer.weights]
    trainable = any(weight["trainable"] for weight in weights)
    return {
        "name": layer.name,
        "opcode": layer.operation.opcode,
        "parameters": sum(sizes),
        "scheme": weights[sizes.index(max(sizes))]["scheme"],
        "activations": layer.operation.layer.node.outputs[0].type,
        "trainable": trainable,
        "reason": None if trainable else weights[0]["reason"],
        "weights": weights,
    }


def _describe_plan(plan: Plan, arena: Arena) -> dict[str, Any]:
    places = {operation: place for place, operation in enumerate(plan.graph.operations)}
    operations = [
        {
            "index": place,
            "opcode": operation.opcode,
            "backend": operation.backend,
            "output": plan.graph.operands[operation.outputs[0]].name,
            "shape": list(plan.graph.operands[operation.outputs[0]].shape),
            "updates_weights": operation.updates_weights,
            "required_for_backward": operation.required_for_backward,
        }
        for operation, place in places.items()
    ]
    return {
        "operations": operations,
        "backward_order": list(dict.fromkeys(places[call.operation] for call in plan.schedule.backward)),
        "arena_bytes": arena.size,
        "peak_bytes": {role.value: size for role, size in arena.peaks.items()},
    }
