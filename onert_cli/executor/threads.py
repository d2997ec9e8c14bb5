"""A fixed team of threads, each with a number that says which micro-batches are its own."""

import os
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from threading import Thread

from threadpoolctl import threadpool_limits

from onert_cli.backends.function import LateSteps, Step
from onert_cli.backends.train.kernels import Kernels

_MOST_THREADS = 1024


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Team(ExitStack):
    """The calling thread is member 0. Leaving the `with` block ends the others."""

    def __init__(self, size: int, kernels: Kernels) -> None:
        super().__init__()
        self.size = size = min(size, _MOST_THREADS)
        self.most_used = 1
        self.kernels = kernels
        # Our threads already fill the cores, and BLAS's own would fight them.
        self.enter_context(threadpool_limits(1, user_api="blas"))
        self._crew = kernels.crew(size)
        self._others: list[Thread] = []
        self._task: Callable[[int], object] | None = None
        self._errors: dict[int, BaseException] = {}
        self.callback(self._dismiss)

    def run(self, task: Callable[[int], object], members: int | None = None) -> None:
        """Call `task(member)` on the first `members` threads, and wait for them all."""
        members = self._hire(self.size if members is None else members)
        self._task = task
        try:
            self._crew.call_out(members)
            with self.kernels.floating_point_mode():
                task(0)
        finally:
            self._crew.await_return()
            errors, self._errors, self._task = self._errors, {}, None
        if errors:
            raise errors[min(errors)]

    def share(self, steps: Iterable[Step], members: int) -> None:
        """Run the steps in order, each on up to `members` threads at once. Only member 0 may ask for more than one."""
        members = self._hire(members)
        for step in steps:
            for part in step.bind() if isinstance(step, LateSteps) else (step,):
                self._crew.share(part, members)

    def _hire(self, members: int) -> int:
        members = min(members, self.size)
        while self.most_used < members:
            self._others.append(Thread(target=self._serve, args=[self.most_used], daemon=True))
            self._others[-1].start()
            self.most_used += 1
        return members

    def _serve(self, member: int) -> None:
        with self.kernels.floating_point_mode():
            self._crew.serve(member)
            while self._task is not None:
                try:
                    self._task(member)
                except BaseException as error:
                    self._errors[member] = error
                self._crew.serve(member)

    def _dismiss(self) -> None:
        self._task = None
        # A signal may have come while the last one was starting, or it may have failed to.
        self._crew.call_out(1 + len(self._others))
        for thread in self._others:
            if thread.is_alive():
                thread.join()
