"""`onert-train inspect`."""

from typing import Any

import click

from onert_cli.cli import flags
from onert_cli.options import SelectionOptions


@click.command("inspect", cls=flags.GroupedCommand)
@flags.model
@click.option("--plan", is_flag=True, help="Also show the compiled graph: backends, Permutes, backward order, arena.")
@flags.selection
@flags.running
def command(model: str, plan: bool, as_json: bool, quiet: bool, **given: Any) -> None:
    """Show MODEL's inputs, outputs and layers, and what can train.

    \b
    Example:
      onert-train inspect sample_models/digits.circle --plan
    """
    options = SelectionOptions(**given)
    from onert_cli.api.inspection import run_inspect
    from onert_cli.cli.model_view import show_model
    from onert_cli.cli.terminal import Terminal

    terminal = Terminal(as_json, quiet)
    terminal.present(lambda: run_inspect(model, plan, options, terminal), show_model)
