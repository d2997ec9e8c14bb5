"""The first seeds of `make fuzz`, and the driver's own guards."""

import signal
import sys
from collections import Counter, defaultdict

import pytest

from tests.fuzz import driver

SUCCESSES = {"trained", "rewritten", "resumed", "read"}


def test_the_first_mutants_of_each_target():
    trials = list(driver.run({target: range(min(count // 100, 60)) for target, count in driver.COUNTS.items()}))
    assert not [str(trial) for trial in trials if trial.outcome == "finding"]
    outcomes = defaultdict(Counter)
    for trial in trials:
        outcomes[trial.target]["worked" if trial.outcome in SUCCESSES else trial.outcome] += 1
    # Mutants that all pass, or all fail, would test little.
    for target in driver.COUNTS:
        assert min(outcomes[target]["worked"], outcomes[target]["refused"]) > outcomes[target].total() / 20, target


FAULTY_WORKER = """
import itertools, signal, sys, time, numpy
from tests.fuzz import worker
faults = [lambda: signal.raise_signal(signal.SIGSEGV), lambda: time.sleep(60), lambda: numpy.ones(2**32, "u1")]
faults += [lambda: numpy.ones(1) / 0, lambda: print("stray"), lambda: "read"]
pending = iter(faults[int(sys.argv[1].split(":")[1]) :])
worker.SECONDS, worker.TARGETS["table"] = 1, lambda *_: next(pending)()
worker.main()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not enforce the memory cap")
def test_each_kind_of_failure_is_reported_with_its_seed(monkeypatch):
    monkeypatch.setattr(driver, "WORKER", ["-c", FAULTY_WORKER])
    *findings, last = driver.run({"table": range(6)})
    for seed, words in enumerate([signal.SIGSEGV.name, signal.SIGALRM.name, "MemoryError", "divide by zero", "stray"]):
        assert words in str(findings[seed])
        assert f"--replay table {seed}" in str(findings[seed])
    assert (last.seed, last.outcome) == (5, "read")
