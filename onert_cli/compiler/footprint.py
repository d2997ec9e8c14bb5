"""How much memory a plan takes, and writing its result, and whether they fit."""

from collections.abc import Collection, Iterable
from dataclasses import replace

from onert_cli.backends.registry import Role
from onert_cli.compiler.capacity import most_memory, require_memory
from onert_cli.compiler.memory import Arena, plan_arena
from onert_cli.compiler.plan import Plan
from onert_cli.compiler.recomputation import with_recomputation
from onert_cli.compiler.sizing import Sizing
from onert_cli.compiler.storage import find_stored_inputs
from onert_cli.ir import Operand, TrainableGraph
from onert_cli.ir.mapping import is_mapped

# Python, NumPy, this package and a model's graphs.
_PROCESS_BYTES = 64 << 20
# The master weights and two optimizer slots.
_WEIGHT_COPIES = 3
_FLOAT_BYTES = 4
# Encoding a tensor, or comparing it with its old values, takes so many more of it as floats.
_CODING_COPIES = 3
# Of all the memory. The rest is for the file, the data and other programs.
_COMFORTABLE_SHARE = 0.6


def memory_needed(plan: Plan, sizing: Sizing, arena: Arena) -> int:
    """While it runs, beside the process and the model's file."""
    read = {key.number for call in plan.schedule.forward for key in call.inputs.values() if key.role is Role.CONSTANT}
    trained = _FLOAT_BYTES * sum(plan.graph.operands[index].size for index in _trained(plan))
    constants = _widened_bytes(plan.graph.operands[index] for index in read)
    return sizing.lanes * (arena.size + trained) + _WEIGHT_COPIES * trained + constants


def resident_bytes(graph: TrainableGraph, file_bytes: int, updated: Collection[int]) -> int:
    """The process and the file while training. A mapped file gives back the weights that have been copied."""
    copied = _stored_bytes(graph, updated) if is_mapped(file_bytes) else 0
    return _PROCESS_BYTES + max(0, file_bytes - copied)


def memory_to_write(graph: TrainableGraph, file_bytes: int, updated: Collection[int]) -> int:
    """While the trained file is made and scored."""
    stored = find_stored_inputs(graph, ())
    read = {index for each in graph.operations for at, index in each.inputs.items() if at != stored.get(each)}
    constants = _widened_bytes(graph.operands[index] for index in read if graph.operands[index].is_constant)
    coding = _CODING_COPIES * _FLOAT_BYTES * max((graph.operands[index].size for index in updated), default=0)
    files = file_bytes * (1 if is_mapped(file_bytes) else 2)
    # The new values, and the old ones that they are compared with.
    return _PROCESS_BYTES + files + 2 * _stored_bytes(graph, updated) + constants + coding


def _trained(plan: Plan) -> set[int]:
    keys = (key for call in plan.schedule.backward for key in call.input_gradients.values())
    return {key.number for key in keys if key.role is Role.GRADIENT}


def _stored_bytes(graph: TrainableGraph, indices: Iterable[int]) -> int:
    return sum(data.nbytes for index in indices if (data := graph.operands[index].data) is not None)


def _widened_bytes(constants: Iterable[Operand]) -> int:
    """Layers read float32. Dense constants of that type are the file's own bytes, or the master weights."""
    widened = (each for each in constants if each.type != "float32" or each.sparse_positions is not None)
    return _FLOAT_BYTES * sum(each.size for each in widened if each.is_real)


def check_writing_fits(graph: TrainableGraph, file_bytes: int, updated: Collection[int]) -> None:
    require_memory(memory_to_write(graph, file_bytes, updated), "Writing and scoring the trained model", "")


def check_weights_fit(weight_bytes: int) -> None:
    require_memory(
        (_WEIGHT_COPIES + 1) * weight_bytes, "Training these weights", "Train fewer layers, or pass --lora 8."
    )


def fit_in_memory(plan: Plan, sizing: Sizing) -> tuple[Plan, Arena]:
    """The plan as it is, or else one that computes its activations twice."""
    arena = plan_arena(plan.schedule, sizing.micro_batch)
    is_tight = memory_needed(plan, sizing, arena) + _PROCESS_BYTES > _COMFORTABLE_SHARE * most_memory()
    if is_tight and not plan.schedule.recomputes:
        plan = replace(plan, schedule=with_recomputation(plan.schedule, sizing.micro_batch))
        arena = plan_arena(plan.schedule, sizing.micro_batch)
    return plan, arena


def check_memory(plan: Plan, sizing: Sizing, arena: Arena) -> None:
    fewer = ["threads"] * (sizing.lanes > 1) + ["samples at a time"] * (sizing.micro_batch > 1)
    fewer += ["trained layers"] * bool(_trained(plan))
    advice = f"It would need less with fewer {' or '.join(fewer)}." if fewer else ""
    require_memory(memory_needed(plan, sizing, arena), "The plan", advice)
