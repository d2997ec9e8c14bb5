"""How a contestant takes turns: it reports an epoch on a line of its own, and waits to be told to go on."""

import json
import sys
from collections.abc import Mapping
from typing import Any

MARK = "turn "


def end_turn(report: Mapping[str, Any]) -> bool:
    """Whether there is another."""
    print(MARK + json.dumps(report), flush=True)
    return bool(sys.stdin.readline())
