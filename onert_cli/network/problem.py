"""What is to be computed from the user's data, settled against a model."""

from collections.abc import Sequence
from dataclasses import dataclass

from onert_cli.compiler.lowering import lower
from onert_cli.compiler.streaming import Call
from onert_cli.data.inputs import InputSpec
from onert_cli.data.naming import Port
from onert_cli.executor.packing import Packing
from onert_cli.formats import ModelFile
from onert_cli.ir import Shape, TrainableGraph
from onert_cli.network.preprocessing import Preprocessing
from onert_cli.tasks.base import Task


@dataclass(frozen=True)
class Problem:
    """Holds for any file with the same tensors: the model, and whatever training makes of it."""

    inputs: Sequence[InputSpec]
    outputs: Sequence[Port]
    # One for each input, for the data that settled it.
    preprocessing: Sequence[Preprocessing]
    # One for each output, or none when there are no labels.
    tasks: Sequence[Task] = ()
    signature: str | None = None
    # For streams: the steps of one run.
    steps: int | None = None
    # For a graph whose rows are the tokens of sequences.
    packing: Packing | None = None

    @property
    def per_run(self) -> int:
        return self.inputs[0].per_run

    def lower(self, file: ModelFile) -> TrainableGraph:
        if self.steps is None:
            return lower(file.model, *self._wanted)
        return self.call(file).over(self.steps)

    def call(self, file: ModelFile) -> Call:
        return Call(file.model, *self._wanted)

    @property
    def _wanted(self) -> tuple[list[int], dict[int, Shape]]:
        return [port.tensor for port in self.outputs], {spec.port.tensor: spec.shape for spec in self.inputs}
