"""Writes operators.md from the registry of layers. Run it with `make docs`."""

import inspect
from itertools import groupby
from pathlib import Path

from onert_cli.backends.train.layers import LAYERS
from onert_cli.backends.train.layers.base import Layer
from onert_cli.compiler.expansions import EXPANSIONS
from onert_cli.compiler.support import INLINED

PAGE = Path(__file__).with_name("operators.md")

INTRODUCTION = """\
# Operators

<!-- Written by `make docs` from the layers' classes. Edit those, or docs/generate_operators.py. -->

These {count} operators run, from circle or TFLite files. Any other is refused by name, but only if it lies
on the path to a tensor that is needed. [Architecture](architecture.md#adding-an-operator) says how to add one.

- An operator without a gradient may stand anywhere that no gradient has to pass.
- Inputs that hold shapes, axes or paddings must not depend on the data. They may be computed from constants
  and from SHAPE, which is folded at compile time.
- Quantized and float16 tensors are held as real values, so every operator on floats also takes them.
- Fused activations are RELU, RELU6, RELU_N1_TO_1 and TANH.
- An index that comes from the data is checked, and one out of range stops the run.

## Control flow

The compiler replaces {inlined} by their subgraphs. A WHILE is unrolled, so its trip count
must not depend on the data. That is how Keras exports LSTM, GRU and SimpleRNN: they train through time, and
the weights are written back into the loop's body. An IF on the data runs both branches, and each sample takes its own.

It also replaces these by simpler operators: {expanded}. The tensor lists come from Keras loops that were
converted with `SELECT_TF_OPS`, and their indices must not depend on the data.

Resource variables are [state](streams.md) or [weights](training.md#graphs): CALL_ONCE, VAR_HANDLE, READ_VARIABLE and
ASSIGN_VARIABLE. A model that assigns one inside control flow is refused.
"""


def _row(layer: type[Layer]) -> str:
    gradient = "yes" if layer.has_gradient else "no"
    note = " ".join((layer.__doc__ or "").split()).replace("|", "\\|").replace("*", "\\*")
    return f"| {layer.opcode} | {gradient} | {note} |"


def render() -> str:
    parts = [INTRODUCTION.format(count=len(LAYERS), inlined=", ".join(INLINED), expanded=", ".join(EXPANSIONS))]
    layers = sorted(LAYERS.values(), key=lambda layer: (layer.__module__, layer.opcode))
    for module, family in groupby(layers, inspect.getmodule):
        title = module.__name__.rpartition(".")[2].capitalize().replace("Lstm", "LSTM").replace("Svdf", "SVDF")
        summary = module.__doc__.partition("\n")[0]
        table = "\n".join(["| Operator | Gradient | Notes |", "|---|---|---|", *map(_row, family)])
        parts.append(f"## {title}\n\n{summary}\n\n{table}\n")
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
