"""Every operator's NumPy form, a module per family. Importing a family registers its operators."""

# ruff: noqa: F401

from onert_cli.backends.train.layers import (
    activation,
    arithmetic,
    convolution,
    detection,
    generating,
    indexing,
    linear,
    logic,
    lstm,
    normalization,
    padding,
    pooling,
    rearranging,
    recurrent,
    reduction,
    reshaping,
    resizing,
    searching,
    slicing,
    spectral,
    svdf,
)
from onert_cli.backends.train.layers.base import LAYERS

__all__ = ["LAYERS"]
