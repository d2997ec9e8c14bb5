"""A contestant whose step is a billion operations of nothing but multiplying and adding, on THREADS threads."""

import sys
from concurrent.futures import ThreadPoolExecutor

from benchmarks.turns import end_turn
from onert_cli.backends.train.native.kernels import native_kernels

# Long enough that the threads overlap.
ROUNDS = 10_000_000


def main(threads: int) -> None:
    widest = native_kernels()[0]
    with ThreadPoolExecutor(threads) as pool:
        while end_turn({"step_ms": 1e12 / sum(pool.map(widest.measure_peak, [ROUNDS] * threads))}):
            pass


if __name__ == "__main__":
    main(int(sys.argv[1]))
