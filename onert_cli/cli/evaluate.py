"""`onert-train evaluate`."""

from typing import Any

import click

from onert_cli.cli import flags
from onert_cli.options import EvaluateOptions


@click.command("evaluate", cls=flags.GroupedCommand)
@flags.model
@flags.data
@flags.reading
@flags.labels
@flags.proof
@click.option(
    "--baseline", type=flags.PATH, metavar="MODEL", help="Score this one too, and list the samples that changed."
)
@flags.running
def command(model: str, data: Any, labels: Any, as_json: bool, quiet: bool, **given: Any) -> None:
    """Print the loss and metrics of MODEL.

    \b
    Example:
      onert-train evaluate sample_models/digits.circle \\
        --data sample_models/digits_test_x.npy --labels sample_models/digits_test_y.npy
    """
    options = EvaluateOptions(**given)
    from onert_cli.api.evaluation import run_evaluate
    from onert_cli.cli.summaries import show_evaluation
    from onert_cli.cli.terminal import Terminal

    terminal = Terminal(as_json, quiet)
    terminal.present(lambda: run_evaluate(model, data, labels, options, terminal), show_evaluation)
