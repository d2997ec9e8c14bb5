"""What runs a network. It changes speed and memory, not the maths."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from onert_cli.backends.train.kernels import Kernels
from onert_cli.backends.train.native import is_built, load_kernels
from onert_cli.events import Events
from onert_cli.executor.threads import Team, usable_cores
from onert_cli.options import RunOptions

BATCH_SIZE = 32
# A picture holds many objects and a stream many steps, and larger batches would leave training too few updates.
SMALL_BATCH_SIZE = 8


@dataclass(frozen=True)
class Machine:
    kernels: Kernels
    team: Team
    batch_size: int
    micro_batch: int | None


@contextmanager
def open_machine(options: RunOptions, events: Events, neighbours: int = 1) -> Iterator[Machine]:
    """`neighbours` is how many processes share the cores."""
    kernels, batch_size = load_kernels(), options.batch_size or BATCH_SIZE
    if not is_built():
        events.warn(
            "The C kernels were not built at install, so this runs on NumPy, several times slower. "
            "On Linux or macOS, install a C compiler and Python's headers, then reinstall."
        )
    with Team(options.threads or max(1, usable_cores() // neighbours), kernels) as team:
        yield Machine(kernels, team, batch_size, options.micro_batch)
