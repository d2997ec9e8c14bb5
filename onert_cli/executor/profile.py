"""Where the time of a training step goes."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

from onert_cli.backends.function import Step
from onert_cli.compiler.schedule import Call
from onert_cli.ir import TrainableGraph
from onert_cli.ir.operand import short_name
from onert_cli.results import LayerTiming


@dataclass
class _Timing:
    """One call in one program. Programs belong to one thread, so nothing needs a lock."""

    call: Call
    direction: str
    seconds: float = 0.0
    runs: int = 0

    @property
    def flops(self) -> int:
        layer = self.call.operation.layer
        # Each gradient of a product costs what the product did. Accumulators have no inputs, and count as free.
        products = [at for at in self.call.input_gradients if at not in getattr(layer, "bias_inputs", ())]
        passes = 1 if self.direction == "forward" else len(products) * bool(self.call.inputs)
        return 2 * getattr(layer, "multiply_adds", 0) * passes * self.runs


class Profile:
    def __init__(self, sharing_threads: int) -> None:
        """The first of the threads that share a call is timed, and stands for them all."""
        self._sharing_threads = sharing_threads
        self._timings: list[_Timing] = []

    def timed(self, call: Call, backward: bool, rows: int, work: Step) -> Step:
        timing = _Timing(call, "backward" if backward else "forward")
        self._timings.append(timing)

        def run() -> None:
            # The thread's own clock leaves out the waits for other lanes.
            start = time.thread_time()
            work()
            timing.seconds += (time.thread_time() - start) * self._sharing_threads
            timing.runs += rows

        return run

    def summary(self, graph: TrainableGraph, steps: int) -> list[LayerTiming]:
        """Per operator of the file: milliseconds a step, summed over threads, and one thread's GFLOP/s."""
        groups: dict[object, list[_Timing]] = {}
        for timing in self._timings:
            operation = timing.call.operation
            groups.setdefault((operation.origin, operation.opcode), []).append(timing)
        rows = []
        for timings in groups.values():
            operation = timings[0].call.operation
            name = short_name(graph.operands[operation.outputs[0]].name) if operation.origin else ""
            calls = graph.operands[operation.outputs[0]].steps if operation.origin else 1
            forward, backward = (_measure(timings, direction, steps) for direction in ("forward", "backward"))
            rows.append(
                LayerTiming(
                    name=name,
                    opcode=operation.opcode,
                    forward_ms=forward[0],
                    forward_gflops=forward[1] * calls,
                    backward_ms=backward[0],
                    backward_gflops=backward[1] * calls,
                )
            )
        return rows


def _measure(timings: Sequence[_Timing], direction: str, steps: int) -> tuple[float, float]:
    """Milliseconds a step, and GFLOP/s."""
    own = [timing for timing in timings if timing.direction == direction]
    seconds = sum(timing.seconds for timing in own)
    return seconds * 1000 / steps, sum(timing.flops for timing in own) / seconds / 1e9 if seconds else 0.0
