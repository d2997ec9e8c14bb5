"""The documents that the commands print and the functions return. docs/commands.md explains the keys.

Each comes as a pair of classes, since Python 3.10 has no other way to mix required and optional keys.
"""

from collections.abc import Mapping, Sequence
from typing import Any, TypedDict


class _ClassRow(TypedDict):
    index: int
    name: str
    samples: int
    recall: float | None
    precision: float | None
    f1: float | None


class ClassRow(_ClassRow, total=False):
    ap: float | None
    iou: float | None


class _Score(TypedDict):
    loss: float | None


class Score(_Score, total=False):
    accuracy: float
    f1: float | None
    map: float | None
    map50: float | None
    miou: float
    # Of a wake word: the shares of the true clips and of the others that trigger it.
    found: float | None
    false_triggers: float | None
    false_triggers_per_hour: float
    false_trigger_count: int
    negative_seconds: float
    perplexity: float
    # Those that a language model is scored on.
    tokens: int
    mae: float
    answer_std: float
    label_std: float
    per_class: list[ClassRow]
    per_label: list[ClassRow]
    # [true class, predicted class, count]
    confusion: list[list[int]]
    outputs: dict[str, "Score"]


class _Epoch(TypedDict):
    epoch: int
    loss: float


class Epoch(_Epoch, total=False):
    accuracy: float
    val_loss: float
    val_accuracy: float
    val_f1: float
    val_map: float | None
    val_miou: float
    val_mae: float
    seconds: float
    step_ms: float


class _GateVerdict(TypedDict):
    require: str
    value: float | None
    passed: bool


class GateVerdict(_GateVerdict, total=False):
    # Where the baseline set it, and the class or output that it is for.
    bound: float | None
    subject: str | None


class LayerChange(TypedDict):
    name: str
    opcode: str
    changed_values: int
    relative_change: float | None


class RangeChange(TypedDict):
    name: str
    # [lowest, highest]
    before: list[float]
    after: list[float]


class LayerTiming(TypedDict):
    name: str
    opcode: str
    forward_ms: float
    forward_gflops: float
    backward_ms: float
    backward_gflops: float


class OutputChange(TypedDict):
    name: str
    relative_change: float


class LeftOutColumn(TypedDict):
    # From 1, as in messages.
    column: int
    name: str | None
    reason: str


class _InputTreatment(TypedDict):
    input: str
    origin: str
    mean: list[float]
    std: list[float]
    resize: str | None
    text: str


class InputTreatment(_InputTreatment, total=False):
    columns: list[str]
    left_out_columns: list[LeftOutColumn]


class _SampleName(TypedDict):
    # From 0, in the order of the data.
    sample: int


class SampleName(_SampleName, total=False):
    file: str
    # Its row or rows in a table.
    place: str
    text: str


class ChangedSample(SampleName):
    # Where the task has words for them.
    label: str | None
    before: str | None
    after: str | None
    error_before: float
    error_after: float


class Comparison(Score):
    """The baseline's score, and how the model differs."""

    model: str
    # How many samples the model answers better than the baseline does, and worse.
    better: int
    worse: int
    changed: list[ChangedSample]


class ScoresOnTest(TypedDict):
    data: str
    samples: int
    before: Score
    after: Score


class Quantized(TypedDict):
    scheme: str
    io_type: str
    # Before any training.
    converted: Score
    # Of the model itself, without any container.
    bytes_before: int
    bytes_after: int


class Search(TypedDict):
    trials: int
    steps: int
    held_out_samples: int
    # By metric, on samples that were held out of the trials.
    before: dict[str, float | None]
    after: dict[str, float | None]


class _Scoring(TypedDict):
    model: str
    samples: int
    task: str
    preprocessing: list[InputTreatment]
    # By the names of the flags, and so open-ended.
    settings: dict[str, Any]


class Scoring(_Scoring, total=False):
    """What fit and evaluate both say about their data."""

    class_names: list[str]
    signature: str
    # Of the clips that `samples` counts.
    windows: int
    # Of the streams that it counts.
    steps: int


class Judged(Scoring):
    gates: list[GateVerdict]
    warnings: list[str]


class EvaluateResult(Judged, Score, total=False):
    baseline: Comparison


class _FitPlan(Scoring):
    # None when the model was rejected.
    output: str | None
    trainable_parameters: int
    scored_on: str
    scored_samples: int
    history: list[Epoch]


class FitPlan(_FitPlan, total=False):
    """What every MPI rank knows of a fit. The optional keys are added to the first rank's result."""

    search: Search
    quantization: Quantized
    teacher: str
    test: ScoresOnTest
    best_epoch: int
    answers_kept: float
    unlabelled_outputs: list[OutputChange]
    label_files: list[str]
    manifest: str
    new_ranges: list[RangeChange]
    profile: list[LayerTiming]
    error: str


class FitResult(FitPlan, Judged):
    before: Score
    after: Score
    changes: list[LayerChange]


class _PredictResult(TypedDict):
    model: str
    output: str | None
    samples: int
    shapes: dict[str, list[int]]
    preprocessing: list[InputTreatment]
    warnings: list[str]


class PredictResult(_PredictResult, total=False):
    drawn: str
    # The number of steps in each stream.
    lengths: list[int]
    files: list[str]
    # A SampleName each, with what the outputs say.
    answers: list[dict[str, Any]]


class Generation(TypedDict):
    """What predict says of a prompt."""

    model: str
    prompt: str
    answer: str
    # The answer's ids, with the stop if it came to one.
    tokens: list[int]
    finished: bool
    warnings: list[str]


class BoxesResult(TypedDict):
    """What predict says of a detector."""

    model: str
    output: str | None
    drawn: str | None
    samples: int
    files: list[str]
    # As in COCO's results, with the names of the picture and the class too.
    detections: Sequence[Mapping[str, Any]]
    preprocessing: list[InputTreatment]
    warnings: list[str]
