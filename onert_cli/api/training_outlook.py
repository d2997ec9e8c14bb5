"""What `inspect` says about training a graph: which layers would train, and the memory and plan for that."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

from onert_cli.compiler.adapters import adapt
from onert_cli.compiler.footprint import fit_in_memory, memory_needed, memory_to_write, resident_bytes
from onert_cli.compiler.memory import Arena
from onert_cli.compiler.plan import Plan, compile_graph
from onert_cli.compiler.selection import empty_selection_error, explain_cut_offs, select_weights
from onert_cli.compiler.sizing import multiply_adds
from onert_cli.compiler.weights import Weight, WeightedLayer, find_layers
from onert_cli.events import Events
from onert_cli.executor.packing import bound_bytes
from onert_cli.formats import ModelFile
from onert_cli.ir import TrainableGraph
from onert_cli.ir.codecs import describe_scheme
from onert_cli.network.machine import SMALL_BATCH_SIZE, open_machine
from onert_cli.network.network import Network
from onert_cli.onert.circle_plus import read_circle_plus
from onert_cli.onert.settings import stored_selection
from onert_cli.options import SelectionOptions


@dataclass(frozen=True)
class Trainable:
    # With its adapters, if it gets any.
    graph: TrainableGraph
    updated: Sequence[int]
    # Those, and the weights that adapters are merged into.
    changed: Collection[int]


def add_layers(
    result: dict[str, Any], file: ModelFile, graph: TrainableGraph, options: SelectionOptions, events: Events
) -> Trainable:
    layers = find_layers(file.model, graph, graph.outputs)
    weights: Sequence[Weight] = select_weights(layers, stored_selection(options, file))
    work, merged = multiply_adds(graph), []
    if options.lora and weights:
        adapted = adapt(graph, layers, weights, options.lora)
        graph, weights, merged = adapted.graph, adapted.weights, [each.frozen for each in adapted.adapters]
    updated, changed = [each.operand for each in weights], {each.operand for each in (*weights, *merged)}
    result["layers"] = [_describe_layer(graph, layer, changed) for layer in layers]
    result["trainable_parameters"] = sum(graph.operands[index].size for index in updated)
    result["multiply_adds"] = work
    for warning in explain_cut_offs(layers):
        events.warn(warning)
    if not result["blockers"] and not any(weight.trainable for layer in layers for weight in layer.weights):
        result["blockers"].append(str(empty_selection_error(layers)))
    return Trainable(graph, updated, changed)


def add_memory(
    result: dict[str, Any],
    file: ModelFile,
    trainable: Trainable,
    network: Network,
    with_plan: bool,
    options: SelectionOptions,
    events: Events,
) -> None:
    """The graph must have its losses by now. `network` says how samples make up its runs."""
    graph, stored = trainable.graph, read_circle_plus(file)
    batch_size = options.batch_size or (stored.batch_size if stored else None)
    batch_size = batch_size or (SMALL_BATCH_SIZE if graph.states else None)
    with open_machine(replace(options, batch_size=batch_size), events) as machine:
        plan = compile_graph(graph, machine.kernels, trainable.updated)
        sizing = network.sizing(plan, machine)
    plan, arena = fit_in_memory(plan, sizing)
    running = memory_needed(plan, sizing, arena) + resident_bytes(graph, len(file.content), trainable.updated)
    running += bound_bytes(plan) if network.packing else 0
    result["memory_bytes"] = max(running, memory_to_write(graph, len(file.content), trainable.changed))
    if with_plan:
        result["plan"] = vars(sizing) | {"kernels": machine.kernels.name} | _describe_plan(plan, arena)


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
