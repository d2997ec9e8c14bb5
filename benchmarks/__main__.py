"""Times onert-train beside its peers on Linux, and prints Markdown tables."""

import argparse
import os
import platform
import re
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from benchmarks.figures import median_table
from benchmarks.processes import RunFailed
from benchmarks.runner import Runner
from benchmarks.sections import SECTIONS

_FOLDER_VARIABLES = ("ONERT_TRAIN_CORPUS", "ONERT_TRAIN_TASKS", "ONERT_TRAIN_LARGE")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    folders = [folder for name in _FOLDER_VARIABLES if (folder := os.environ.get(name))]
    cores = len(os.sched_getaffinity(0))
    parser.add_argument(
        "--corpus",
        nargs="+",
        default=folders,
        required=not folders,
        help=f"the models' folders (default: ${', $'.join(_FOLDER_VARIABLES)})",
    )
    parser.add_argument("--runs", type=int, default=1, help="whole runs, of which each figure is the median")
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=SECTIONS, help="the tables to make")
    parser.add_argument("--threads", type=int, default=cores, help="for every contestant (default: all cores)")
    parser.add_argument("--steps", type=int, help="steps to time, in place of each workload's own number")
    parser.add_argument("--peer-python", default=sys.executable, help="the interpreter that has the peers")
    return parser.parse_args()


def main() -> int:
    arguments = parse_arguments()
    named = re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())
    folders = [Path(folder).absolute() for folder in arguments.corpus]
    tables, failures = defaultdict(list), {}
    with tempfile.TemporaryDirectory() as scratch:
        for _ in range(arguments.runs):
            runner = Runner(folders, Path(scratch), arguments.threads, arguments.peer_python, arguments.steps)
            for name in arguments.only:
                try:
                    tables[name].append(list(SECTIONS[name](runner)))
                except RunFailed as failure:
                    failures[name] = failure
        version = runner.execute([runner.program, "--version"], 1)[0].strip()
    print(f"{version}; {named[1] if named else platform.machine()}; {runner.threads} threads")
    for name in arguments.only:
        print(f"\n### {SECTIONS[name].__doc__}\n")
        print(f"Failed: {failures[name]}" if name in failures else median_table(tables[name]))
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
