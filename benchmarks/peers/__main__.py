"""Times one peer, an epoch at a turn: PEER MODEL X Y BATCH THREADS"""

import sys
import time
from importlib import import_module
from statistics import median

import numpy as np

from benchmarks.peers import Step, load_arrays
from benchmarks.turns import end_turn

# A slow peer's epoch is cut short after about this long, but has two steps.
SECONDS = 0.4


def main(peer: str, model: str, x_path: str, y_path: str, batch: int, threads: int) -> None:
    framework, _, variant = peer.partition("-")
    module = import_module(f"benchmarks.peers.{framework}_peer")
    x, y = getattr(module, "load", load_arrays)(model, x_path, y_path)
    step: Step = module.make_step(model, batch, threads, variant)

    def step_at(start: int) -> float:
        return step(np.array(x[start : start + batch], np.float32), np.array(y[start : start + batch]))

    def timed(start: int) -> float:
        started = time.perf_counter()
        step_at(start)
        return time.perf_counter() - started

    losses = [step_at(0)]
    first_step_ended = time.time()
    losses.append(step_at(0))
    while True:
        deadline = time.perf_counter() + SECONDS
        starts = (start for start in range(0, len(x), batch) if start <= batch or time.perf_counter() < deadline)
        step_ms = 1000 * median(map(timed, starts))
        if not end_turn({"step_ms": step_ms, "losses": losses, "first_step_ended": first_step_ended}):
            return


if __name__ == "__main__":
    peer, model, x_path, y_path, batch, threads = sys.argv[1:]
    main(peer, model, x_path, y_path, int(batch), int(threads))
