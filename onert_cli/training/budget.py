"""What a run and its search may cost. Work is counted and never timed, so every machine has the same budget."""

import math
from dataclasses import dataclass

from onert_cli.compiler.backward import downstream_of
from onert_cli.compiler.sizing import multiply_adds
from onert_cli.ir import TrainableGraph
from onert_cli.training.settings import LEAST_EPOCHS

# Work is in nominal seconds: those of two recent x86-64 cores, to within a factor of two.
_MULTIPLY_ADDS_A_SECOND, _WEIGHTS_A_SECOND = 100e9, 1e9
_ELEMENTS_A_SECOND, _ELEMENTS_THAT_FILL_A_CACHE = 2e9, 500_000
_STEP_SECONDS = 2.5e-4

# For a run whose length is ours to choose.
_MOST_RUN_SECONDS, _MOST_RUN_STEPS, _MOST_EPOCHS = 30.0, 2000, 300
_HALF_AN_HOUR = 1800.0
_MOST_SEARCH_SECONDS, _MOST_SEARCH_STEPS = 28.0, 6000
# A few samples have only so much to tell, however often they are gone through.
_MOST_SEARCH_EPOCHS = 800
# Data is large when five epochs have more steps than this. The search then shrinks, towards a share of the run.
_SMALL_DATA_STEPS, _SHARE_OF_A_LARGE_RUN = 200, 0.4
# Nobody minds this much, whatever the data is.
_NEGLIGIBLE_SECONDS = 2.5


@dataclass(frozen=True)
class Costs:
    """Of one sample, and of one update."""

    training: float
    update: float


def estimate_costs(graph: TrainableGraph, updated: list[int], per_run: int) -> Costs:
    """What lies ahead of the `updated` weights runs only once, and is not counted in training."""
    moving = downstream_of(graph, updated)
    trained = TrainableGraph(graph.operands, [op for op in graph.operations if moving.intersection(op.outputs)], [], [])

    results = (graph.operands[index] for operation in trained.operations for index in operation.outputs)
    elements = sum(each.size * each.steps for each in results)
    weights = sum(graph.operands[index].size for index in updated)
    # Large activations leave room for one sample at a time, which then has to fetch all the weights for itself.
    fetched = weights * min(1.0, elements / _ELEMENTS_THAT_FILL_A_CACHE)
    sample = (
        3 * multiply_adds(trained) / _MULTIPLY_ADDS_A_SECOND
        + elements / _ELEMENTS_A_SECOND
        + fetched / _WEIGHTS_A_SECOND
    )
    # Rounding quantized weights costs several times their update.
    rounded = sum(graph.operands[index].size for index in updated if graph.operands[index].type != "float32")
    return Costs(sample / per_run, _STEP_SECONDS + (weights + 3 * rounded) / _WEIGHTS_A_SECOND)


@dataclass(frozen=True)
class Budget:
    costs: Costs
    samples: int
    batch_size: int
    # Raises the bound on a run's work.
    run_seconds: float = 0.0

    def steps(self, epochs: float, share: float = 1.0) -> float:
        """Of `epochs` over a `share` of the samples."""
        return epochs * math.ceil(self.samples * share / self.batch_size)

    def seconds(self, epochs: float, share: float = 1.0) -> float:
        return epochs * self.samples * share * self.costs.training + self.steps(epochs, share) * self.costs.update

    def epochs_for(self, steps: float) -> int:
        """Within the bounds on a run's length."""
        seconds = max(_MOST_RUN_SECONDS, self.run_seconds)
        most = min(seconds / self.seconds(1), _MOST_RUN_STEPS / self.steps(1), _MOST_EPOCHS)
        return max(LEAST_EPOCHS, min(math.ceil(steps / self.steps(1)), int(most)))

    @property
    def longest(self) -> int:
        return self.epochs_for(_MOST_RUN_STEPS)

    @property
    def is_dear(self) -> bool:
        return self.seconds(LEAST_EPOCHS) > _MOST_RUN_SECONDS

    @property
    def takes_hours(self) -> bool:
        return self.seconds(LEAST_EPOCHS) > _HALF_AN_HOUR

    def for_search(self, epochs: int | None) -> float:
        """`epochs` are those that were asked for. A short run gets a short search."""
        step = self.seconds(1) / self.steps(1)
        smallness = min(1.0, _SMALL_DATA_STEPS / self.steps(LEAST_EPOCHS)) ** 3
        wanted = min(_MOST_SEARCH_STEPS * smallness * step, self.seconds(_MOST_SEARCH_EPOCHS))
        allowed = min(_MOST_SEARCH_SECONDS, max(_NEGLIGIBLE_SECONDS, wanted))
        if epochs is not None:
            allowed = min(allowed, max(_NEGLIGIBLE_SECONDS, 4 * self.seconds(epochs)))
        if self.steps(epochs or LEAST_EPOCHS) <= _SMALL_DATA_STEPS:
            return allowed
        return max(allowed, _SHARE_OF_A_LARGE_RUN * self.seconds(epochs or LEAST_EPOCHS))
