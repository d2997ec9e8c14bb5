"""`onert-train fit`."""

from typing import Any, cast

import click

from onert_cli.cli import flags
from onert_cli.options import AUGMENTATIONS, FitOptions
from onert_cli.results import FitResult


def _count_or_auto(text: str) -> int | str:
    """Any other word is for the options to refuse."""
    try:
        return int(text)
    except ValueError:
        return text


@click.command("fit", cls=flags.GroupedCommand)
@flags.model
@flags.data
@flags.reading
@flags.labels
@click.option(
    "-o",
    "--output",
    type=flags.PATH,
    help="The trained model. A .circle, .tflite, .h or .cc suffix converts it.  [default: NAME.trained.EXT]",
)
@flags.number(
    "epochs", int, "N", "Passes over the data. 0 trains nothing.  [default: searched for relative-adam, else 5]"
)
@flags.choice("reduction", "Of the losses in a batch.  [default: mean]")
@flags.choice("optimizer", "relative-adam sizes each step by its layer.  [default: relative-adam]")
@flags.number(
    "lr",
    float,
    "RATE",
    "The learning rate.  [default: searched for relative-adam; 0.001 for adam and adamw; 0.01 for sgd]",
)
@flags.number("momentum", float, "M", "For sgd.  [default: 0]")
@flags.number("weight_decay", float, "D", "Decoupled from the gradient.  [default: 0.004 for adamw, else 0]")
@flags.number("clip_norm", float, "NORM", "Scale the whole gradient down to at most this length.")
@flags.choice("schedule", "How the rate changes.  [default: cosine for relative-adam, else constant]")
@flags.number(
    "label_smoothing",
    float,
    "SHARE",
    "Spread this much of each label over all classes.  [default: searched with the rate, else 0]",
)
@flags.number("seed", int, "N", "For shuffling, splitting and augmenting.  [default: 0]", default=0)
@click.option("--no-shuffle", is_flag=True, help="Take the samples in the order of the file.")
@click.option(
    "--augment",
    metavar="auto|none|KIND,..",
    help=f"Vary the samples in each epoch: {', '.join(AUGMENTATIONS)}.  [default: auto, for picture and sound files]",
)
@flags.selection
@flags.number("val_split", float, "SHARE", "Hold out this share of each class for validation.")
@flags.files("val_data", "Validation samples.")
@flags.files("val_labels", "Their labels.")
@flags.choice("keep", "Which epoch to write.  [default: best when validating]")
@flags.number("patience", int, "N", "Stop after N epochs with no better validation score.")
@click.option("--class-weights", metavar="balanced|W,W,..", help="Weigh each class's samples.")
@flags.number("classes", _count_or_auto, "N|auto", "A new last layer for N classes, or for those in the data.")
@flags.number("add_classes", int, "N", "Extend the last layer by N classes, keeping the old ones.")
@flags.number("max_detections", int, "N", "Let an SSD's post-processing operator return this many objects.")
@flags.files("retain", "Unlabelled inputs on which the model should keep its present answers.")
@flags.choice("ranges", "Widen inner quantized ranges that the data saturates.  [default: auto for relative-adam]")
@flags.choice("quantize", "Convert a float model first. int4 has int8 activations.")
@flags.choice("io_type", "The converted model's inputs and outputs.  [default: float32]")
@click.option("--teacher", type=flags.PATH, metavar="MODEL", help="Learn its answers, with or without labels.")
@flags.proof
@click.option("--checkpoint", type=flags.PATH, help="Save the run here after each epoch and on a signal.")
@click.option("--resume", is_flag=True, help="Go on from the checkpoint, if it exists.")
@click.option("--circle-plus", is_flag=True, help="Store the training settings in the written circle file.")
@click.option("--profile", is_flag=True, help="Show the time and GFLOP/s of each layer.")
@flags.running
def command(
    model: str,
    data: Any,
    labels: Any,
    output: str | None,
    no_shuffle: bool,
    as_json: bool,
    quiet: bool,
    **given: Any,
) -> None:
    """Train MODEL, and write a file that deploys in its place.

    \b
    Example:
      onert-train fit sample_models/digits.circle -o digits.trained.circle \\
        --data sample_models/digits_train_x.npy --labels sample_models/digits_train_y.npy
    """
    options = FitOptions(shuffle=not no_shuffle, **given)
    from onert_cli.api.fitting import run_fit
    from onert_cli.cli.summaries import show_fit
    from onert_cli.cli.terminal import Terminal
    from onert_cli.training.cluster import join_cluster

    # On little data, a length of our choosing may be hundreds of epochs that take a moment each.
    terminal = Terminal(as_json, quiet, silent=join_cluster().rank > 0, thins_epochs=options.epochs is None)
    # Only rank 0 has the whole result, and only rank 0 shows it.
    terminal.present(lambda: cast(FitResult, run_fit(model, data, labels, output, options, terminal)), show_fit)
