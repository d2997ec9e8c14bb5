"""The options of the public functions, under the names of their flags. Light enough for `--help`."""

import difflib
import math
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any, TypeVar

from onert_cli.errors import UnknownOptionError, UsageError

PathLike = str | os.PathLike[str]

CHOICES = {
    "data_layout": ("nhwc", "nchw"),
    "loss": ("auto", "mse", "mae", "huber", "categorical-crossentropy", "binary-crossentropy"),
    "reduction": ("mean", "sum"),
    "optimizer": ("relative-adam", "adam", "adamw", "sgd"),
    "schedule": ("constant", "cosine"),
    "keep": ("best", "last"),
    "ranges": ("auto", "keep"),
    "quantize": ("int8", "int16x8", "dynamic", "int4"),
    "io_type": ("float32", "int8", "uint8"),
}

AUGMENTATIONS = ("shift", "zoom", "crop", "rotate", "flip", "vflip", "colour", "noise", "gain", "reverse")


def _whole(least: int) -> tuple[str, Callable[[Any], bool]]:
    return (
        f"a whole number from {least} to {2**31 - 1}",
        lambda n: isinstance(n, Integral) and least <= int(n) < 2**31,
    )


def _real(words: str, test: Callable[[float], bool]) -> tuple[str, Callable[[Any], bool]]:
    return words, lambda x: isinstance(x, Real) and math.isfinite(x) and test(float(x))


_RANGES = {
    **dict.fromkeys(["epochs", "seed", "lora"], _whole(0)),
    **dict.fromkeys(["batch_size", "threads", "micro_batch", "train_last", "patience", "add_classes"], _whole(1)),
    **dict.fromkeys(["max_detections", "window_step"], _whole(1)),
    "sample_rate": ("a whole number of hertz from 1000 to 384000", lambda n: _whole(1000)[1](n) and n <= 384_000),
    "ignore_label": _whole(-(2**31)),
    "classes": (f"auto or {_whole(1)[0]}", _whole(1)[1]),
    **dict.fromkeys(["lr", "clip_norm"], _real("above 0, and below 1e30", lambda x: 0 < x < 1e30)),
    "weight_decay": _real("0 or more", lambda x: x >= 0),
    **dict.fromkeys(["momentum", "val_split", "label_smoothing"], _real("from 0 to below 1", lambda x: 0 <= x < 1)),
}


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _numbers(name: str, given: Any) -> tuple[float, ...]:
    """One number, several, their text with commas, or a dict by index."""
    if isinstance(given, Mapping):
        given = [given.get(index) for index in range(len(given))]
    parts = given.split(",") if isinstance(given, str) else [given] if isinstance(given, Real) else given
    try:
        numbers = tuple(map(float, () if given is None else parts))
        if all(map(math.isfinite, numbers)):
            return numbers
    except (TypeError, ValueError):
        pass
    raise UsageError(f"{flag(name)} takes numbers with commas between them, not '{given}'.")


def _texts(given: str | Sequence[str] | None) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(given or ())


def _columns(given: str | int | Iterable[str | int] | None) -> tuple[str, ...]:
    return (str(given),) if isinstance(given, str | Integral) else tuple(map(str, () if given is None else given))  # type: ignore[arg-type]


def _class_weights(given: Any) -> str | tuple[float, ...] | dict[str | int, float]:
    """`balanced`, a weight for each class, or weights for some classes by name or index."""
    if isinstance(given, str) and given == "balanced":
        return given
    is_partial = isinstance(given, Mapping)
    weights = _numbers("class_weights", list(given.values()) if is_partial else given)
    if min(weights, default=0) < 0 or not (any(weights) or is_partial):
        raise UsageError("--class-weights must be 0 or more, and not all 0.")
    if not is_partial:
        return weights
    return {int(key) if isinstance(key, Integral) else str(key): each for key, each in zip(given, weights, strict=True)}


def _augmentations(given: Any) -> str:
    """`auto`, `none` or kinds with commas between them, from such a text or a list."""
    parts = given if isinstance(given, list | tuple) else str(given).split(",")
    kinds = [str(part).strip().replace("color", "colour") for part in parts] or ["none"]
    if kinds not in (["auto"], ["none"]) and not set(kinds) <= set(AUGMENTATIONS):
        raise UsageError(f"--augment takes auto, none, or some of {','.join(AUGMENTATIONS)}, not '{given}'.")
    return ",".join(kinds)


@dataclass(kw_only=True)
class RunOptions:
    """Here and below, None leaves the choice to the model's circle+ metadata, and then to the default."""

    member: str | None = None
    signature: str | None = None
    state: Sequence[str] = ()
    batch_size: int | None = None
    threads: int | None = None
    micro_batch: int | None = None

    def offers(self, name: str) -> bool:
        """Whether the command has this option, and so whether advice may name it."""
        return name in vars(self)

    def __post_init__(self) -> None:
        pairs = self.state.items() if isinstance(self.state, Mapping) else ()
        self.state = tuple(f"{old}={new}" for old, new in pairs) or _texts(self.state)
        for name, value in vars(self).items():
            if name == "classes" and isinstance(value, str) and value == "auto":
                continue
            if value is not None and name in CHOICES and value not in CHOICES[name]:
                raise UsageError(f"{flag(name)} must be one of {', '.join(CHOICES[name])}, not '{value}'.")
            if value is not None and name in _RANGES and not _RANGES[name][1](value):
                raise UsageError(f"{flag(name)} must be {_RANGES[name][0]}, not {value}.")
            if value is not None and name in _RANGES:
                # NumPy's numbers would not survive JSON.
                setattr(self, name, int(value) if isinstance(value, Integral) else float(value))


@dataclass(kw_only=True)
class DataOptions(RunOptions):
    label_column: str | int | None = None
    input_mean: Sequence[float] = ()
    input_std: Sequence[float] = ()
    data_layout: str | None = None
    anchors: PathLike | None = None
    class_names: PathLike | Sequence[str] | None = None
    columns: Sequence[str] = ()
    drop_column: Sequence[str] = ()
    window_step: int | None = None
    text_column: str | int | None = None
    tokenizer: PathLike | None = None
    sample_rate: int | None = None
    frontend: PathLike | None = None
    positive: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.columns = _columns(self.columns.split(",") if isinstance(self.columns, str) else self.columns)
        self.drop_column = _columns(self.drop_column)
        self.frontend = None if self.frontend is None else os.fspath(self.frontend)
        self.positive = None if self.positive is None else str(self.positive)
        if self.columns and self.drop_column:
            raise UsageError("Give --columns or --drop-column, not both.")
        self.input_mean = _numbers("input_mean", self.input_mean)
        self.input_std = _numbers("input_std", self.input_std)
        if 0 in self.input_std:
            raise UsageError("--input-std must not be 0.")

    @property
    def files(self) -> tuple[object, ...]:
        """The options that may name a file to read."""
        return self.class_names, self.anchors, self.tokenizer


@dataclass(kw_only=True)
class SelectionOptions(RunOptions):
    train_last: int | None = None
    lora: int | None = None
    train: Sequence[str] = ()
    freeze: Sequence[str] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        self.train, self.freeze = _texts(self.train), _texts(self.freeze)


@dataclass(kw_only=True)
class ScoringOptions(DataOptions):
    loss: str | None = None
    ignore_label: int | None = None
    require: Sequence[str] = ()
    report: PathLike | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require = _texts(self.require)


@dataclass(kw_only=True)
class EvaluateOptions(ScoringOptions):
    baseline: PathLike | None = None


@dataclass(kw_only=True)
class FitOptions(ScoringOptions, SelectionOptions):
    epochs: int | None = None
    reduction: str | None = None
    optimizer: str | None = None
    lr: float | None = None
    momentum: float | None = None
    weight_decay: float | None = None
    clip_norm: float | None = None
    schedule: str | None = None
    label_smoothing: float | None = None
    seed: int = 0
    shuffle: bool = True
    augment: str = "auto"
    val_split: float | None = None
    val_data: Any = None
    val_labels: Any = None
    keep: str | None = None
    patience: int | None = None
    class_weights: str | Sequence[float] | Mapping[str | int, float] | None = None
    sample_weights: Any = None
    classes: int | str | None = None
    add_classes: int | None = None
    max_detections: int | None = None
    retain: Any = None
    ranges: str | None = None
    quantize: str | None = None
    io_type: str | None = None
    teacher: PathLike | None = None
    checkpoint: PathLike | None = None
    resume: bool = False
    circle_plus: bool = False
    profile: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.class_weights is not None:
            self.class_weights = _class_weights(self.class_weights)
        self.seed = self.seed or 0
        self.augment = _augmentations("auto" if self.augment is None else self.augment)
        for wrong, problem in [
            (self.val_split and self.val_data is not None, "Give --val-split or --val-data, not both."),
            (self.val_labels is not None and self.val_data is None, "--val-labels needs --val-data."),
            (self.classes and self.add_classes, "Give --classes or --add-classes, not both."),
            (
                self.classes and self.retain is not None and self.teacher is None,
                "--classes drops the old answers, so --retain cannot keep them.",
            ),
            (self.lora and self.circle_plus, "--circle-plus cannot describe a run with --lora, which onert lacks."),
            (self.io_type and not self.quantize, "--io-type needs --quantize."),
            (
                self.io_type in ("int8", "uint8") and self.quantize in ("int16x8", "dynamic"),
                f"--io-type {self.io_type} needs --quantize int8 or int4, whose activations have 8 bits.",
            ),
            (self.resume and self.checkpoint is None, "--resume needs --checkpoint PATH."),
        ]:
            if wrong:
                raise UsageError(problem)

    def require_validation(self) -> None:
        """Asked once the data has had its chance to bring a validation part."""
        if not self.validates and (self.keep == "best" or self.patience):
            raise UsageError(
                f"{'--keep best' if self.keep == 'best' else '--patience'} needs --val-split or --val-data."
            )

    @property
    def validates(self) -> bool:
        return bool(self.val_split) or self.val_data is not None


Options = TypeVar("Options", bound=RunOptions)


def from_keywords(kind: type[Options], function: str, keywords: Mapping[str, Any], *others: str) -> Options:
    """`others` are the keywords that the function takes for itself."""
    known = [each.name for each in fields(kind)]
    for name in keywords:
        if name not in (*known, *others):
            hints = [f" Did you mean '{hint}'?" for hint in difflib.get_close_matches(name, [*known, *others], 1)]
            raise UnknownOptionError(f"{function}() has no option '{name}'.{''.join(hints)}")
    return kind(**{name: value for name, value in keywords.items() if name in known})


class Arguments(list[tuple[str | None, str]]):
    """Repeated `[NAME=]PATH` arguments, which unlike a dict may leave names out."""
