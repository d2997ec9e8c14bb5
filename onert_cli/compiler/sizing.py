"""How many threads and how many samples at a time suit a plan, and whether that fits in memory."""

import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from onert_cli.backends.registry import Role
from onert_cli.compiler.capacity import require_memory
from onert_cli.compiler.memory import Arena, plan_arena
from onert_cli.compiler.plan import Plan
from onert_cli.ir import Operand, TrainableGraph, TrainableOperation

# A thread's part of a typical last-level cache.
_ARENA_BUDGET = 4 << 20
_LARGEST_WANTED_ARENA = 64 << 20
# Below this many multiply-adds, handing work to another thread costs more than doing it.
_WORK_PER_THREAD, _WORK_PER_SHARING_THREAD = 5_000_000, 2_000_000
# Threads share each kernel when the weights are this many times a run's tensors, or when there are too few runs,
_OUTWEIGHING = 2
# and when this share of the work is in kernels of at least this many multiply-adds.
_DIVISIBLE_SHARE, _LEAST_DIVIDED = 0.8, 200_000
# The master weights, two optimizer slots, the best epoch's copy and the file's own.
_WEIGHT_COPIES = 5
# The input file, the patched copy, and its bytes.
_FILE_COPIES = 3
# For each value: as float32, and while it is dequantized in float64.
_FLOAT_BYTES, _DECODING_BYTES = 4, 16


@dataclass(frozen=True)
class Sizing:
    threads: int
    # In runs of the graph.
    micro_batch: int
    # Whether the threads run one micro-batch together, each a part of every kernel's work, into one gradient.
    shared: bool = False

    @property
    def lanes(self) -> int:
        """How many micro-batches run side by side, each with an arena and a gradient of its own."""
        return 1 if self.shared else self.threads

    @property
    def threads_in_a_lane(self) -> int:
        return self.threads if self.shared else 1


def multiply_adds(graph: TrainableGraph) -> int:
    """In one forward run."""
    return sum(_work_of(graph, operation) for operation in graph.operations)


def _work_of(graph: TrainableGraph, operation: TrainableOperation) -> int:
    return getattr(operation.layer, "multiply_adds", 0) * graph.operands[operation.outputs[0]].steps


def choose_sizing(plan: Plan, runs: int, threads: int, micro_batch: int | None = None) -> Sizing:
    """For batches of up to `runs` runs."""
    one, two = (plan_arena(plan.schedule_to_size, rows).size for rows in (1, 2))
    per_run, weights = max(1, two - one), _FLOAT_BYTES * sum(each.size for each in _multiplied_constants(plan))
    work = runs * multiply_adds(plan.graph)
    most_threads = max(1, min(threads, work // _WORK_PER_SHARING_THREAD))
    wants_sharing = weights > _OUTWEIGHING * per_run or most_threads >= 2 * runs
    shared = most_threads > 1 and wants_sharing and _divisible_work(plan, runs) >= _DIVISIBLE_SHARE * work
    threads = most_threads if shared else max(1, min(threads, runs, work // _WORK_PER_THREAD))
    per_lane = runs if shared else math.ceil(runs / threads)
    if micro_batch is None:
        # Each pass reads and prepares all the weights, which can be worth more runs than a cache holds.
        wanted = max((call.function.least_runs for call in plan.schedule.forward), default=1)
        budget = max(_ARENA_BUDGET, weights // _OUTWEIGHING, min(wanted * per_run, _LARGEST_WANTED_ARENA))
        # Equal parts: 16 runs go as 8 + 8, not 15 + 1.
        parts = math.ceil(per_lane / max(1, budget // per_run))
        micro_batch = math.ceil(per_lane / parts)
    return Sizing(threads, min(micro_batch, per_lane), shared)


def _multiplied_constants(plan: Plan) -> list[Operand]:
    """Without the tables of which a run reads only some rows."""
    calls = (call for call in plan.schedule.forward if call.function.divides)
    keys = {key for call in calls for key in call.inputs.values() if key.role is Role.CONSTANT}
    return [plan.graph.operands[key.number] for key in keys]


def _divisible_work(plan: Plan, runs: int) -> int:
    """The multiply-adds of the calls that are large enough for threads to share."""
    works = (runs * _work_of(plan.graph, call.operation) for call in plan.schedule.forward if call.function.divides)
    return sum(work for work in works if work >= _LEAST_DIVIDED)


def memory_needed(plan: Plan, sizing: Sizing, arena: Arena, weight_bytes: int) -> int:
    """While it runs. `weight_bytes` are those of the weights that train."""
    keys = {key for call in plan.schedule.forward for key in call.inputs.values() if key.role is Role.CONSTANT}
    constants = _widened_bytes(plan.graph.operands[key.number] for key in keys)
    return sizing.lanes * (arena.size + weight_bytes) + _WEIGHT_COPIES * weight_bytes + constants


def memory_to_write(graph: TrainableGraph, file_bytes: int, updated: Collection[int]) -> int:
    """While the trained file is made and scored."""
    read = {index for operation in graph.operations for index in operation.inputs.values()}
    constants = [graph.operands[index] for index in read if graph.operands[index].is_constant]
    changed = sum(graph.operands[index].dense().nbytes for index in updated)
    return _FILE_COPIES * file_bytes + changed + _widened_bytes(constants)


def _widened_bytes(constants: Iterable[Operand]) -> int:
    """Layers read float32. Dense constants of that type are the file's own bytes; the largest other needs scratch."""
    sizes = [
        each.size
        for each in constants
        if each.is_real and (each.type != "float32" or each.sparse_positions is not None)
    ]
    return _FLOAT_BYTES * sum(sizes) + _DECODING_BYTES * max(sizes, default=0)


def check_writing_fits(graph: TrainableGraph, file_bytes: int, updated: Collection[int]) -> None:
    require_memory(memory_to_write(graph, file_bytes, updated), "Writing and scoring the trained model", "")


def check_weights_fit(weight_bytes: int) -> None:
    require_memory((_WEIGHT_COPIES + 1) * weight_bytes, "Training these weights", "Train fewer layers.")


def check_memory(plan: Plan, sizing: Sizing, arena: Arena, weight_bytes: int) -> None:
    fewer = ["threads"] * (sizing.lanes > 1) + ["samples at a time"] * (sizing.micro_batch > 1)
    fewer += ["trained layers"] * bool(weight_bytes)
    advice = f"It would need less with fewer {' or '.join(fewer)}." if fewer else ""
    require_memory(memory_needed(plan, sizing, arena, weight_bytes), "The plan", advice)
