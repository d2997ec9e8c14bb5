"""Fits real jobs with default flags, scores the written files in real clients, and prints Markdown tables."""

import argparse
import shlex
import sys
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.quality.conversion import CONVERSION_HEADINGS, CONVERSION_JOBS, conversion_row
from benchmarks.quality.fitting import RESULTS, Fitter, Result
from benchmarks.quality.jobs import BY_NAME, JOBS, SMALL_DATA_JOBS, SMALL_DATA_SIZES
from benchmarks.quality.language import LANGUAGE_HEADINGS, LANGUAGE_JOBS, language_row
from benchmarks.quality.places import Missing, locate
from benchmarks.quality.samples import FOLDS
from benchmarks.quality.tables import JOB_HEADINGS, Board


def numbers(text: str) -> list[int]:
    return [int(number) for number in text.split(",")]


def matches(name: str, pattern: str) -> bool:
    return fnmatchcase(name, f"*{pattern}*")


def parse_arguments(words: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.quality",
        description=__doc__,
        epilog=f"Flags after -- go to each default fit. The jobs are: {', '.join([*BY_NAME, *LANGUAGE_JOBS])}.",
    )
    add = parser.add_argument
    add("patterns", nargs="*", metavar="PATTERN", help="jobs with this in their name; * is a wildcard (default: all)")
    add("--skip", action="append", default=[], metavar="PATTERN", help="leave these jobs out")
    add("--only", choices=("jobs", "small", "language"), help="make one of the tables")
    add("--seeds", type=numbers, default=[0, 1, 2], metavar="N,N,..", help="default: 0,1,2")
    add("--sizes", type=numbers, default=SMALL_DATA_SIZES, metavar="N,N,..", help="of the small-data table")
    add("--no-grid", action="store_true", help="run no fit for the grid or for the start of a new head")
    add("--reuse", action="store_true", help="take those fits from the results file where it has them")
    add("--tuning", action="store_true", help="score on a quarter of the training data, and not on the test part")
    add("--fold", type=int, choices=range(FOLDS), help="which quarter; implies --tuning (default: 0)")
    add("--threads", type=int, help="for every fit")
    add("--command", type=shlex.split, help="in place of onert-train")
    add("--peer-python", help="one that has ai-edge-quantizer, for a table of conversions beside it")
    add("--results", type=Path, default=RESULTS, help="the JSON-lines file (default: build/quality/results.jsonl)")
    add("--note", default="", help="stored with each result")
    cut = words.index("--") if "--" in words else len(words)
    arguments = parser.parse_intermixed_args(words[:cut])
    arguments.flags = words[cut + 1 :]
    if arguments.tuning and arguments.fold is None:
        arguments.fold = 0
    for pattern in arguments.patterns + arguments.skip:
        if not any(matches(name, pattern) for name in [*BY_NAME, *LANGUAGE_JOBS]):
            parser.error(f"no job matches '{pattern}'; --help lists them")

    def is_chosen(name: str) -> bool:
        is_wanted = any(matches(name, pattern) for pattern in arguments.patterns or [""])
        return is_wanted and not any(matches(name, pattern) for pattern in arguments.skip)

    in_table = {"small": SMALL_DATA_JOBS, "language": LANGUAGE_JOBS, "jobs": BY_NAME}.get(arguments.only)
    names = [name for name in in_table or [*BY_NAME, *LANGUAGE_JOBS] if is_chosen(name)]
    arguments.jobs = [job for job in JOBS if job.name in names]
    arguments.language = [name for name in LANGUAGE_JOBS if name in names and not arguments.tuning]
    if not arguments.jobs and not arguments.language:
        parser.error(f"no job is left; the small-data table has {', '.join(SMALL_DATA_JOBS)}")
    return arguments


def print_progress(result: Result) -> None:
    settings = result.fit.get("settings", {})
    outcome = result.error or f"{result.score:.4g} at rate {settings['lr']:.2g}, {settings['epochs']} epochs"
    outcome += "" if result.printed is None else f", printed as {result.printed:.4g}"
    run = " ".join([result.job, *result.flags])
    print(f"  {run}, {result.samples} samples, seed {result.seed}: {outcome} ({result.seconds} s)", file=sys.stderr)


def print_table(title: str, headings: Sequence[str], row: Callable[[Any], list[str]], jobs: Sequence[Any]) -> bool:
    """Whether every default fit was scored."""
    rows = [headings, ["---"] + ["---:"] * (len(headings) - 1), *map(row, jobs)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    print(f"\n### {title}\n")
    for name, *cells in rows:
        print("|", " | ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]), "|", flush=True)
    return not any("failed" in cell for cells in rows for cell in cells)


def main() -> int:
    arguments = parse_arguments(sys.argv[1:])
    fitter = Fitter(threads=arguments.threads, results=arguments.results, note=arguments.note, on_result=print_progress)
    fitter.command = arguments.command or fitter.command
    jobs, fold = arguments.jobs, arguments.fold
    board = Board(
        fitter, arguments.seeds, arguments.flags, fold, arguments.sizes, not arguments.no_grid, arguments.reuse
    )
    fits = f"Fits with {shlex.join(arguments.flags)}" if arguments.flags else "Default fits"
    part = "the test part" if fold is None else f"fold {fold} of the training part"
    small_data_jobs = [job for job in jobs if job.name in SMALL_DATA_JOBS]
    scored = True
    try:
        # So that a missing file shows now, and not an hour in.
        for job in jobs:
            locate(f"{job.model}.tflite")
            job.data.load()
        for name in arguments.language:
            locate(f"large/smollm2/{LANGUAGE_JOBS[name][0]}")
        if arguments.only != "small" and jobs:
            scored &= print_table(f"{fits}, scored on {part}", JOB_HEADINGS, board.job_row, jobs)
        if arguments.only != "jobs" and small_data_jobs:
            title = f"{fits} on little data: each seed's change of score on {part}"
            scored &= print_table(title, board.small_data_headings(), board.small_data_row, small_data_jobs)
        if arguments.peer_python and (converted := [job.name for job in jobs if job.name in CONVERSION_JOBS]):
            row = partial(conversion_row, fitter=fitter, fold=fold, peer_python=arguments.peer_python)
            scored &= print_table(f"Conversion alone, scored on {part}", CONVERSION_HEADINGS, row, converted)
        if arguments.language:
            row = partial(language_row, command=fitter.command, flags=arguments.flags)
            print_table("Loss on 40 test chats after an epoch on 400", LANGUAGE_HEADINGS, row, arguments.language)
    except Missing as error:
        print(error, file=sys.stderr)
        return 2
    return 0 if scored else 1


if __name__ == "__main__":
    sys.exit(main())
