"""TrainableFunction: the unit that the executor runs."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum

import numpy as np

from onert_cli.ir import Array, Clamp, Shape

Step = Callable[[], object]


@dataclass(frozen=True)
class LateSteps:
    """Steps that depend on the values of a pass, and so are bound as it runs, each after the last has run."""

    bind: Callable[[], Iterable[Step]]

    def __call__(self) -> None:
        for step in self.bind():
            step()


class Scope(Enum):
    """How long a function's scratch tensor lives."""

    FORWARD = "forward"
    BACKWARD = "backward"
    FORWARD_TO_BACKWARD = "forward to backward"


@dataclass(frozen=True)
class LayerScopeTensor:
    shape: Shape
    scope: Scope
    dtype: str = "float32"
    per_sample: bool = True


@dataclass(frozen=True)
class Opening:
    """How a backward pass begins: dy is zeroed where y reached the clamp, and summed into the gradient of a bias."""

    clamp: Clamp | None
    bias_position: int | None = None


# Among the scratch of a function that has taken over an opening: that bias's gradient.
TOTALS = "totals"


@dataclass
class IOTensor:
    """Points at the caller's rows of an input or output. The executor moves it for every micro-batch."""

    array: Array = field(default_factory=lambda: np.empty(0))
    gradient: Array = field(default_factory=lambda: np.empty(0))


@dataclass(frozen=True)
class Tensors:
    """One operation's arrays, for one thread and one number of rows. Inputs go by schema position.

    All are C-contiguous and have the sample axis first, with length 1 on those that do not depend on the
    sample. Every gradient has the shape of its tensor.
    """

    inputs: Mapping[int, Array] = field(default_factory=dict)
    outputs: Sequence[Array] = ()
    # Only the gradients that somebody needs.
    input_gradients: Mapping[int, Array] = field(default_factory=dict)
    # A function may overwrite these: nothing reads them after it.
    output_gradients: Sequence[Array] = ()
    scratch: Mapping[str, Array] = field(default_factory=dict)
    # The caller's end of a Permute.
    io: IOTensor = field(default_factory=IOTensor)


class TrainableFunction(ABC):
    """Computes one operation.

    `forward` and `backward` bind tensors and return the steps to run, so that checks and views are paid for
    once and the executor can join native steps into one call. Threads share a function: whatever changes
    during a step belongs in `Tensors`.
    """

    # What backward reads besides gradients. The planner frees the rest after the forward pass.
    kept_inputs: Collection[int] = ()
    keeps_outputs: bool = False
    # The output is input 0 under another shape, so the two can share memory, as can their gradients.
    # The steps must still copy when they are given separate arrays.
    is_view: bool = False
    # Whether threads can share its steps.
    divides: bool = False
    # With fewer runs at a time than this, preparing its weights takes much of its time.
    least_runs: int = 1
    # Whether `add_to` may be called, which spares a tensor with several readers its separate terms.
    can_add: bool = False
    # What the function that writes its output's gradient could do for it, while those values are at hand.
    opening: Opening | None = None

    def layer_scope_tensors(self) -> Mapping[str, LayerScopeTensor]:
        """Scratch to plan for. Without a backward pass, only the FORWARD ones are given."""
        return {}

    def adds_gradient(self, position: int) -> bool:
        """Whether backward adds to this input's gradient. Otherwise it overwrites it.

        Must be true of constants, whose gradient is summed over readers and micro-batches.
        """
        return False

    def add_to(self, position: int) -> None:
        """Makes `adds_gradient` true of this input."""
        raise NotImplementedError

    def hand_over(self) -> None:
        """Its `opening` has been taken over."""
        self.opening = None

    def take_over(self, position: int, opening: Opening) -> bool:
        """Whether it will end this input's gradient with the opening of the function that gave that input."""
        return False

    @abstractmethod
    def forward(self, tensors: Tensors, training: bool) -> list[Step]:
        """With `training` false, nothing is kept for backward."""

    @abstractmethod
    def backward(self, tensors: Tensors) -> list[Step]: ...
