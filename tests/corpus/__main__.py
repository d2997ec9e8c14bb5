"""Takes every model in a folder through predict, a gradient check, zero epochs, conversion to int8 and a short fit."""

import argparse
import sys
import tempfile
import warnings
from pathlib import Path

import onert_cli
from tests.corpus.checks import CHECKS, CheckError, Subject


def check_model(path, must_be_refused):
    """Whether it passed, and a cell for each check."""
    report = onert_cli.inspect(path)
    if must_be_refused or not report["trainable_parameters"]:
        return must_be_refused and bool(report["blockers"]), [f"refused: {' '.join(report['blockers'])}"]
    passed, cells = True, []
    with tempfile.TemporaryDirectory() as scratch:
        subject = Subject(path, Path(scratch))
        for check in CHECKS.values():
            try:
                cells.append(check(subject))
            except (CheckError, onert_cli.OnertTrainError, RuntimeError) as error:
                passed = False
                cells.append(f"FAILED {error}")
    return passed, cells


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.corpus", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", default="*", metavar="GLOB", help="file names to check")
    parser.add_argument("--refused", nargs="*", default=[], metavar="STEM", help="models that must be refused")
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", module="ai_edge_litert")
    paths = sorted(path for path in arguments.folder.rglob(arguments.only) if path.suffix in (".tflite", ".circle"))
    width = max((len(path.name) for path in paths), default=0)

    def show(name, verdict, cells):
        padded = [f"{cell:{size}}" for cell, size in zip(cells, (38, 8, 10, 8, 0), strict=False)]
        print(f"{name:{width}}  {verdict:4}  {'  '.join(padded)}", flush=True)

    show("model", "", CHECKS)
    failures = 0
    for path in paths:
        passed, cells = check_model(path, path.stem in arguments.refused)
        failures += not passed
        show(path.name, "ok" if passed else "FAIL", cells)
    print(f"{len(paths) - failures} passed, {failures} failed")
    return bool(failures or not paths)


if __name__ == "__main__":
    sys.exit(main())
