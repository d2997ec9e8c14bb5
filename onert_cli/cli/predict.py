"""`onert-train predict`."""

import os
from typing import Any

import click

from onert_cli.cli import flags
from onert_cli.options import DataOptions


@click.command("predict", cls=flags.GroupedCommand)
@flags.model
@flags.optional_data
@click.option("--prompt", metavar="TEXT", help="For a language model, in place of --data.")
@flags.reading
@click.option(
    "-o",
    "--output",
    type=flags.PATH,
    help="A .csv or .json table, or the outputs as .npy or .npz.  [default: print the table]",
)
@click.option("--draw", type=flags.PATH, metavar="FOLDER", help="Write the pictures here, with their boxes or masks.")
@click.option("--tensor", metavar="NAME", multiple=True, help="This tensor, inner ones too, in place of the outputs.")
@flags.running
def command(
    model: str,
    data: Any,
    prompt: str | None,
    output: str | None,
    draw: str | None,
    tensor: tuple[str, ...],
    as_json: bool,
    quiet: bool,
    **given: Any,
) -> None:
    """Print or write what MODEL answers: classes, values, boxes or text.

    \b
    Example:
      onert-train predict sample_models/digits.circle --data sample_models/digits_test_x.npy
    """
    options = DataOptions(**given)
    if data is None and prompt is None:
        raise click.UsageError("Missing option '--data'. A language model takes --prompt instead.")
    if prompt is not None and (data or output or draw or tensor):
        raise click.UsageError("--prompt goes with none of --data, --output, --draw and --tensor.")
    from onert_cli.api.answers import TABLE_SUFFIXES, run_answers
    from onert_cli.api.prediction import run_predict, wants_boxes
    from onert_cli.cli.summaries import show_answers, show_boxes, show_generation, show_prediction
    from onert_cli.cli.terminal import Terminal

    terminal = Terminal(as_json, quiet)
    if prompt is not None:
        from onert_cli.api.generation import run_generation

        terminal.present(lambda: run_generation(model, prompt, options, terminal), show_generation)
        return
    if wants_boxes(model, tensor, options, output, draw):
        from onert_cli.api.box_prediction import run_box_prediction

        terminal.present(lambda: run_box_prediction(model, data, options, terminal, output, draw), show_boxes)
        return
    if draw is not None:
        from onert_cli.api.mask_prediction import run_mask_drawing

        if output is not None:
            raise click.UsageError("A segmenter takes --draw for pictures or -o for its scores, but not both at once.")
        terminal.present(lambda: run_mask_drawing(model, data, options, terminal, draw), show_prediction)
        return
    if output is None or os.path.splitext(output)[1].lower() in TABLE_SUFFIXES:
        terminal.present(lambda: run_answers(model, data, tensor, options, terminal, output), show_answers)
        return
    terminal.present(
        lambda: run_predict(model, data, tensor, options, terminal, output).describe(model, output, terminal.warnings),
        show_prediction,
    )
