"""The keyword arguments of the public functions, for editors and type checkers.

Each is a flag of docs/commands.md with underscores, unless it is explained here. None always leaves the default.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, TypedDict

from onert_cli.options import PathLike

# A heading, or an index from 0.
Column = str | int


class RunKeywords(TypedDict, total=False):
    member: str | None
    signature: str | None
    # "IN=OUT", several of those, or a dict from inputs to outputs.
    state: str | Sequence[str] | Mapping[str, str] | Mapping[int, int] | None
    batch_size: int | None
    threads: int | None
    micro_batch: int | None


class DataKeywords(RunKeywords, total=False):
    label_column: Column | None
    columns: str | Sequence[Column] | None
    drop_column: Column | Sequence[Column] | None
    window_step: int | None
    text_column: Column | None
    tokenizer: PathLike | None
    sample_rate: int | None
    frontend: PathLike | None
    positive: str | None
    input_mean: float | str | Sequence[float] | None
    input_std: float | str | Sequence[float] | None
    data_layout: Literal["nhwc", "nchw"] | None
    class_names: PathLike | Sequence[str] | None
    anchors: PathLike | None
    # Shows a progress bar on stderr, or in a notebook.
    progress: bool


class InspectKeywords(RunKeywords, total=False):
    train_last: int | None
    lora: int | None
    train: str | Sequence[str] | None
    freeze: str | Sequence[str] | None


class PredictKeywords(DataKeywords, total=False):
    # Either gives the JSON document in place of arrays: with `answers` as a table has them, or a detector's boxes.
    answers: bool
    boxes: bool
    draw: PathLike | None
    prompt: str | None


class ScoringKeywords(DataKeywords, total=False):
    loss: Literal["auto", "mse", "mae", "huber", "categorical-crossentropy", "binary-crossentropy"] | None
    ignore_label: int | None
    require: str | Sequence[str] | None
    report: PathLike | None


class EvaluateKeywords(ScoringKeywords, total=False):
    baseline: PathLike | None


class FitKeywords(ScoringKeywords, InspectKeywords, total=False):
    epochs: int | None
    reduction: Literal["mean", "sum"] | None
    optimizer: Literal["relative-adam", "adam", "adamw", "sgd"] | None
    lr: float | None
    momentum: float | None
    weight_decay: float | None
    clip_norm: float | None
    schedule: Literal["constant", "cosine"] | None
    label_smoothing: float | None
    seed: int | None
    # False for --no-shuffle.
    shuffle: bool
    augment: str | Sequence[str] | None
    val_split: float | None
    # These three take whatever `data` and `labels` take.
    val_data: Any
    val_labels: Any
    retain: Any
    keep: Literal["best", "last"] | None
    patience: int | None
    # A dict goes by class name or index, and a class that it leaves out weighs 1.
    class_weights: str | Iterable[float] | Mapping[str, float] | Mapping[int, float] | None
    # A number for each sample, given like labels, that multiplies its gradient.
    sample_weights: Any
    classes: int | Literal["auto"] | None
    add_classes: int | None
    max_detections: int | None
    ranges: Literal["auto", "keep"] | None
    quantize: Literal["int8", "int16x8", "dynamic", "int4"] | None
    io_type: Literal["float32", "int8", "uint8"] | None
    teacher: PathLike | None
    checkpoint: PathLike | None
    resume: bool
    circle_plus: bool
    profile: bool
    # Gets each epoch's entry of `history`. If it returns True, training ends there and the model is written.
    on_epoch: Callable[[dict[str, Any]], object] | None
