"""Where the models and data are, and where the scoreboard keeps its own files."""

import os
from pathlib import Path

PROJECT = Path(__file__).parents[2]
BUILD = PROJECT / "build/quality"
_VARIABLES = {"corpus": "ONERT_TRAIN_CORPUS", "tasks": "ONERT_TRAIN_TASKS", "large": "ONERT_TRAIN_LARGE"}


class Missing(Exception):
    """Something that a job needs is not installed or cannot be found."""


def locate(name: str) -> Path:
    """`name` starts with `corpus/`, `tasks/` or `large/`, or else is a file of the project."""
    root, _, rest = name.partition("/")
    variable = _VARIABLES.get(root)
    if variable is None:
        return PROJECT / name
    folder = os.environ.get(variable)
    if not folder:
        raise Missing(f"{variable} is not set. Set it to the {root} folder that docs/quality.md describes.")
    path = Path(folder, rest).absolute()
    if not path.exists():
        raise Missing(f"{variable} is {folder}, which has no {rest}.")
    return path
