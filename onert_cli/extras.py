"""Libraries that only some kinds of file need, and that are not installed unless asked for."""

from importlib import import_module
from typing import Any

from onert_cli.errors import OnertTrainError


def require(module: str, extra: str, purpose: str) -> Any:
    try:
        return import_module(module)
    except (ImportError, OSError) as error:
        raise OnertTrainError(f"{purpose} needs {module} ({error}). Run: pip install 'onert-train[{extra}]'") from None
