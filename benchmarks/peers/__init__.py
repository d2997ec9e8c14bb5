"""The peers. Each builds a model file's network and offers `make_step`."""

from collections.abc import Callable

import numpy as np

from onert_cli.ir import Array, Graph

# Takes a batch of samples and labels, makes one Adam update, and returns the loss before it.
Step = Callable[[Array, Array], float]


def load_arrays(model: str, x_path: str, y_path: str) -> tuple[Array, Array]:
    """A peer whose samples need more has a `load` of its own."""
    return np.load(x_path, mmap_mode="r"), np.load(y_path, mmap_mode="r")


def is_classifier(graph: Graph) -> bool:
    return graph.operations[-1].opcode == "SOFTMAX"
