"""The four public functions.

`data` and `labels` are a path or an array, or a dict of those by tensor name or position. `data` may also be a list of
sentences, or any object with `__len__` and `__getitem__`. Keyword options are the command's flags with underscores:
`batch_size=8` for `--batch-size 8`. They are listed, with their types, in `onert_cli.api.keywords`.
Results are the documents that `--json` prints, and failures raise `OnertTrainError`.
"""

import sys
from typing import Any

from onert_cli.api.answers import run_answers
from onert_cli.api.evaluation import run_evaluate
from onert_cli.api.fitting import run_fit
from onert_cli.api.generation import run_generation
from onert_cli.api.inspection import run_inspect
from onert_cli.api.keywords import EvaluateKeywords, FitKeywords, InspectKeywords, PredictKeywords
from onert_cli.api.prediction import refuse_tensors_with_boxes, run_predict, wants_boxes
from onert_cli.api.watching import Watcher
from onert_cli.errors import UsageError
from onert_cli.ir import Array
from onert_cli.options import DataOptions, EvaluateOptions, FitOptions, PathLike, SelectionOptions, from_keywords

if sys.version_info >= (3, 11):
    from typing import Unpack
else:
    from typing_extensions import Unpack


def fit(
    model: PathLike, data: Any, labels: Any = None, output: PathLike | None = None, **options: Unpack[FitKeywords]
) -> dict[str, Any]:
    """Train `model`, and write it to `output`: by default NAME.trained.EXT beside it.

    The options are the flags of `onert-train fit`, such as `epochs`, `lr`, `val_split`, `classes` and `report`, and:

    shuffle: False for `--no-shuffle`.
    class_weights: also a dict by class name or index. A class that it leaves out weighs 1.
    sample_weights: a number for each sample, which multiplies its gradient.
    progress: True shows a progress bar.
    on_epoch: gets each epoch's entry of `history`. If it returns True, training ends there.
    """
    chosen = from_keywords(FitOptions, "fit", options, "progress", "on_epoch")
    with Watcher(options.get("progress", False), options.get("on_epoch")) as events:
        return dict(run_fit(model, data, labels, output, chosen, events))


def evaluate(model: PathLike, data: Any, labels: Any = None, **options: Unpack[EvaluateKeywords]) -> dict[str, Any]:
    """The loss and metrics of `model`.

    The options are the flags of `onert-train evaluate`, such as `require`, `baseline` and `report`, and `progress`.
    """
    chosen = from_keywords(EvaluateOptions, "evaluate", options, "progress")
    with Watcher(options.get("progress", False)) as events:
        return dict(run_evaluate(model, data, labels, chosen, events))


def predict(
    model: PathLike, data: Any = None, *, tensor: str | None = None, **options: Unpack[PredictKeywords]
) -> Array | dict[str, Any]:
    """Real-valued outputs with a row per sample: an array, or for several outputs a dict by name.

    The options are the flags of `onert-train predict`, and `progress`. With `answers=True` it returns the JSON
    document, which has each sample's class and confidence. So it does with `boxes=True`, `draw` or `anchors`, and
    with a `prompt` for a language model, which takes the place of `data`.
    """
    given = from_keywords(DataOptions, "predict", options, "progress", "answers", "boxes", "draw", "prompt")
    tensors, draw, answers = [] if tensor is None else [str(tensor)], options.get("draw"), options.get("answers")
    may_be_boxes = draw is not None or answers or given.anchors is not None
    with Watcher(options.get("progress", False)) as events:
        if (prompt := options.get("prompt")) is not None:
            if data is not None or tensors or draw is not None:
                raise UsageError("A prompt goes with none of data, draw and tensor.")
            return dict(run_generation(model, prompt, given, events))
        if options.get("boxes") or (may_be_boxes and wants_boxes(model, tensors, given, None, draw)):
            from onert_cli.api.box_prediction import run_box_prediction

            refuse_tensors_with_boxes(tensors)
            return dict(run_box_prediction(model, data, given, events, None, draw))
        if draw is not None:
            from onert_cli.api.mask_prediction import run_mask_drawing

            return dict(run_mask_drawing(model, data, given, events, draw))
        if answers:
            return dict(run_answers(model, data, tensors, given, events, None))
        outputs = run_predict(model, data, tensors, given, events).outputs
    return outputs if len(outputs) > 1 else next(iter(outputs.values()))


def inspect(model: PathLike, *, plan: bool = False, **options: Unpack[InspectKeywords]) -> dict[str, Any]:
    """Inputs, outputs, layers, what can train and why not, the memory needed, and the `fit` command that suits it."""
    return run_inspect(model, plan, from_keywords(SelectionOptions, "inspect", options), Watcher())
