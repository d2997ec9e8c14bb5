"""The child process that tries mutants. Its arguments are TARGET:FIRST:STOP; it prints a JSON line per seed."""

import faulthandler
import json
import os
import random
import resource
import signal
import sys
import tempfile
import traceback
import warnings
from pathlib import Path

from onert_cli.errors import OnertTrainError
from tests.fuzz import annotations, checkpoints, containers, data, detectors, folders, language, masks, models, streams

MEMORY_BYTES, SECONDS = 2 << 30, 30
# Each makes a mutant in a folder and uses it. It says how far it got, or raises one of our errors.
TARGETS = {
    target.__name__: target
    for target in (
        *(models.model, models.rewrite, models.package, models.conversion),
        *(detectors.detector, detectors.anchors, folders.class_names),
        *(checkpoints.checkpoint, checkpoints.onert_checkpoint),
        *(data.table, data.array, data.picture, annotations.annotation, masks.mask),
        *(containers.bundle, containers.c_array),
        *(folders.sound, folders.sentences, folders.tokenizer, folders.series, folders.workbook, folders.export),
        *(streams.stateful, streams.streams, streams.manifest),
        *(language.language_bundle, language.decoder, language.chats, language.template),
    )
}


def confine():
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    faulthandler.enable()
    # This says where it hangs, even in C, and then lets the alarm end the process.
    faulthandler.register(signal.SIGALRM, chain=True)
    # Waiting for the disk would take most of the time.
    os.fsync = lambda descriptor: None


def attempt(target, seed, folder):
    """The outcome, and for a finding what went wrong."""
    signal.alarm(SECONDS)
    # Recorded and not raised, or the code under test could catch them.
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        # Pillow's remarks on a picture that it goes on to decode. The command line hides them too.
        warnings.filterwarnings("ignore", module="PIL")
        try:
            outcome = TARGETS[target](random.Random(f"{target} {seed}"), folder)
        except OnertTrainError:
            outcome = "refused"
        except Exception:
            return "finding", traceback.format_exc()
    if caught:
        first = caught[0]
        return "finding", warnings.formatwarning(first.message, first.category, first.filename, first.lineno)
    return outcome, ""


def main():
    confine()
    # Whatever a library writes to stdout would spoil the output of --json, as it would these lines.
    with os.fdopen(os.dup(1), "w") as results, tempfile.TemporaryFile(buffering=0) as printed:
        os.dup2(printed.fileno(), 1)
        for name, first, stop in (job.split(":") for job in sys.argv[1:]):
            for seed in range(int(first), int(stop)):
                start = printed.tell()
                with tempfile.TemporaryDirectory() as folder:
                    result = attempt(name, seed, Path(folder))
                sys.stdout.flush()
                if text := os.pread(1, 1000, start):
                    result = "finding", f"It printed {text!r}\n"
                print(json.dumps(result), file=results, flush=True)


if __name__ == "__main__":
    main()
