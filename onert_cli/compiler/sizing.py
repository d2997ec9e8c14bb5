"""How many threads and how many samples at a time suit a plan."""

import math
from dataclasses import dataclass

from onert_cli.compiler.memory import plan_arena
from onert_cli.compiler.plan import Plan
from onert_cli.ir import TrainableGraph, TrainableOperation

# A thread's part of a typical last-level cache.
_ARENA_BUDGET = 4 << 20
_LARGEST_WANTED_ARENA = 64 << 20
# Below this many multiply-adds, handing work to another thread costs more than doing it.
_WORK_PER_THREAD, _WORK_PER_SHARING_THREAD = 5_000_000, 2_000_000
# Threads share each kernel when the weights are this many times a run's tensors, or when there are too few runs,
_OUTWEIGHING = 2
# and when this share of the work is in kernels of at least this many multiply-adds.
_DIVISIBLE_SHARE, _LEAST_DIVIDED = 0.8, 200_000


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


def sharing_threads(graph: TrainableGraph, runs: int, threads: int) -> int:
    """How many of them would have enough to do."""
    return max(1, min(threads, runs * multiply_adds(graph) // _WORK_PER_SHARING_THREAD))


def choose_sizing(plan: Plan, runs: int, threads: int, micro_batch: int | None = None) -> Sizing:
    """For batches of up to `runs` runs."""
    one, two = (plan_arena(plan.schedule_to_size, rows).size for rows in (1, 2))
    per_run, weights = max(1, two - one), _multiplied_bytes(plan)
    work = runs * multiply_adds(plan.graph)
    most_threads = sharing_threads(plan.graph, runs, threads)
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


def _multiplied_bytes(plan: Plan) -> int:
    """Of the weights as they are held, without the tables of which a run reads only some rows."""
    sizes = {}
    for call in (call for call in plan.schedule.forward if call.function.divides):
        for position, index in call.operation.inputs.items():
            if (operand := plan.graph.operands[index]).data is not None:
                sizes[index] = operand.size * plan.real.itemsize if position in call.inputs else operand.data.nbytes
    return sum(sizes.values())


def _divisible_work(plan: Plan, runs: int) -> int:
    """The multiply-adds of the calls that are large enough for threads to share."""
    works = (runs * _work_of(plan.graph, call.operation) for call in plan.schedule.forward if call.function.divides)
    return sum(work for work in works if work >= _LEAST_DIVIDED)
