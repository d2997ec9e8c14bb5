"""Where the threads of a team wait for work. The C kernels have their own, in which waiting threads share tasks."""

from threading import Semaphore
from typing import Protocol

from onert_cli.backends.function import Step


class Crew(Protocol):
    """Member 0 leads, and makes every call but `serve`."""

    def serve(self, member: int, /) -> None:
        """Returns when this member is called out."""

    def call_out(self, count: int, /) -> None:
        """Members 1 to `count` - 1."""

    def await_return(self) -> None:
        """Until all that were called out serve again."""

    def share(self, step: Step, members: int, /) -> None:
        """Runs a step on up to so many threads. Its result does not depend on how many."""


class SleepingCrew:
    def __init__(self, size: int) -> None:
        self._calls, self._returns = [Semaphore(0) for _ in range(size)], Semaphore(0)
        self._has_served, self._absent = [False] * size, 0

    def serve(self, member: int, /) -> None:
        if self._has_served[member]:
            self._returns.release()
        self._has_served[member] = True
        self._calls[member].acquire()

    def call_out(self, count: int, /) -> None:
        for call in self._calls[1:count]:
            self._absent += 1
            call.release()

    def await_return(self) -> None:
        while self._absent:
            self._returns.acquire()
            self._absent -= 1

    def share(self, step: Step, members: int, /) -> None:
        step()
