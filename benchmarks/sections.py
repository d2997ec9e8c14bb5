"""One function per table. Each yields its heading row and then its rows."""

import importlib.util
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from statistics import geometric_mean, median

from benchmarks.figures import Figure, megabytes, times
from benchmarks.runner import PEAK, Entrant, Run, Runner, find_program
from benchmarks.workloads import (
    CONVOLUTIONAL,
    DETECTORS,
    DISTILBERT,
    EPOCHS,
    JPEGS,
    KERAS,
    MAIN,
    MOBILENET,
    PHOTOGRAPHS,
    RESNET,
    SMOLLM,
    VWW,
    Workload,
)

Table = Iterator[Sequence[str | Figure]]
# A column's heading, and the settings of that peer among which the fastest counts.
Peers = Mapping[str, Sequence[str]]

PEERS: Peers = {
    "onert": ["onert"],
    "PyTorch": ["torch", "torch-channels-last"],
    "TensorFlow": ["tensorflow"],
    "TensorFlow XLA": ["tensorflow-xla"],
}
DETECTOR_PEERS: Peers = {"PyTorch": ["detector-torch"], "TensorFlow": ["detector-tensorflow"]}
KERAS_PEERS: Peers = {"Keras": ["keras"], "Keras XLA": ["keras-xla"]}


def steps(runner: Runner) -> Table:
    """Median Adam step in ms, and how many times faster onert-train is"""
    yield "Workload, batch", "onert-train", *PEERS, "Against onert", "Against the fastest"
    ratios = []
    for workload in MAIN:
        ours, *peers = (run.step_ms for run in _contest(runner, workload, PEERS))
        ratios.append((peers[0] / ours, min(peers) / ours))
        yield _title(workload), *map(Figure, [ours, *peers]), *map(times, ratios[-1])
    means = map(geometric_mean, zip(*ratios, strict=True))
    yield "Geometric mean", "", *[""] * len(PEERS), *map(times, means)


def memory(runner: Runner) -> Table:
    """Peak resident memory in MB"""
    yield "Workload, batch", "onert-train", *PEERS
    for workload in MAIN:
        yield _title(workload), *(megabytes(run.peak_mb) for run in _contest(runner, workload, PEERS))


def transformer(runner: Runner) -> Table:
    """DistilBERT on 8 sentences of 64 tokens, beside PyTorch in float32"""
    return _beside(runner, DISTILBERT, "PyTorch", "transformers")


def language(runner: Runner) -> Table:
    """LoRA on the int8 SmolLM2-135M, on 4 chats, beside PyTorch with PEFT in float32"""
    return _beside(runner, SMOLLM, "PEFT", "peft")


def _beside(runner: Runner, workload: Workload, title: str, name: str) -> Table:
    yield "Measure", "onert-train", title, "Times as fast, or share of the memory"
    ours, peer = _contest(runner, workload, {title: [name]})
    yield "Step in ms", Figure(ours.step_ms), Figure(peer.step_ms), times(peer.step_ms / ours.step_ms)
    yield "Peak memory in MB", megabytes(ours.peak_mb), megabytes(peer.peak_mb), times(ours.peak_mb / peer.peak_mb)


def detectors(runner: Runner) -> Table:
    """Step in ms of quantized detectors, beside the same networks in float"""
    yield "Workload, batch", "onert-train", *DETECTOR_PEERS, "Against the fastest"
    for workload in DETECTORS:
        ours, *peers = (run.step_ms for run in _contest(runner, workload, DETECTOR_PEERS))
        yield _title(workload), *map(Figure, [ours, *peers]), times(min(peers) / ours)


def augment(runner: Runner) -> Table:
    """Epoch in ms from JPEG files with augmentation, and from arrays without"""
    yield "Workload, batch", "JPEG files", "Arrays", "Cost", "First epoch, which decodes"
    for workload in PHOTOGRAPHS:
        runs = runner.contest(Entrant(replace(workload, data=JPEGS)), Entrant(workload))
        files, arrays = (run.epoch_seconds for run in runs)
        ms = [1000 * min(files), 1000 * min(arrays)]
        yield _title(workload), *map(Figure, ms), times(ms[0] / ms[1]), times(files[0] / arrays[0])


def centred(runner: Runner) -> Table:
    """Step in ms with relative-adam's centred steps, and with Adam's"""

    def both(workload: Workload) -> list[Run]:
        return runner.contest(Entrant(workload.with_options(optimizer="relative-adam")), Entrant(workload))

    return _compare(("Centred", "Adam", "Cost"), (RESNET, VWW, MOBILENET), both)


def batch(runner: Runner) -> Table:
    """Peak resident memory in MB at 8 times the batch size"""
    yield "Workload, batch", "This batch", "8 times", "Growth"
    for workload in MAIN:
        small, large = runner.at_batch(workload, 1).peak_mb, runner.at_batch(workload, 8).peak_mb
        yield _title(workload), megabytes(small), megabytes(large), Figure(large / small - 1, "{:+.0%}")


def threads(runner: Runner) -> Table:
    """Step in ms on one thread and on two"""
    return _compare(
        ("One thread", "Two threads", "Speed-up"),
        CONVOLUTIONAL,
        lambda workload: runner.contest(Entrant(workload, threads=1), Entrant(workload, threads=2)),
    )


def startup(runner: Runner) -> Table:
    """Seconds from the start of the process"""
    yield "Until", "onert-train", *PEERS
    whole_fit = runner.fit(RESNET, RESNET.batch, epochs=1, threads=runner.threads)
    peers = (run.seconds for run in _contest(runner, RESNET, PEERS)[1:])
    first_step = "The first step of ResNet-8 has ended (onert-train: and the model is scored and written)"
    yield first_step, *map(Figure, [whole_fit.seconds, *peers])
    seconds = median(runner.execute([runner.program, "--help"], runner.threads)[2] for _ in range(5))
    yield "`--help` has ended", Figure(seconds), *[""] * len(PEERS)


def keras(runner: Runner) -> Table:
    """Step in ms beside the same networks in Keras"""
    yield "Workload, batch", "onert-train", *KERAS_PEERS, "Against the fastest"
    for workload in KERAS:
        ours, *peers = (run.step_ms for run in _contest(runner, workload, KERAS_PEERS))
        yield _title(workload), *map(Figure, [ours, *peers]), times(min(peers) / ours)


def int8(runner: Runner) -> Table:
    """Step in ms of an int8 model and of its float twin"""

    def twins(workload: Workload) -> list[Run]:
        return runner.contest(
            Entrant(replace(workload, model=workload.model.replace("f32", "int8"))), Entrant(workload)
        )

    return _compare(("int8", "float32", "Cost"), (RESNET, VWW), twins)


def peak(runner: Runner) -> Table:
    """Share of the machine's FMA peak, counting a step as three forward passes of plain sums"""
    yield "Workload, batch", "GFLOP/s", "Peak", "Share"
    for workload in (*MAIN, *DETECTORS):
        ours, spinning = runner.contest(Entrant(workload), Entrant(workload, PEAK))
        operations = 3 * 2 * runner.inspect(workload)["multiply_adds"] * workload.batch
        reached, most = operations / ours.step_ms / 1e6, 1000 / spinning.step_ms
        yield _title(workload), Figure(reached), Figure(most), Figure(reached / most, "{:.0%}")


def mpi(runner: Runner) -> Table:
    """Step in ms on one MPI rank and on two, with one thread each"""
    if not (importlib.util.find_spec("mpi4py") and find_program("mpiexec")):
        return iter([["Skipped"], ["mpi4py or mpiexec is not installed"]])

    def by_ranks(workload: Workload) -> list[Run]:
        return [runner.fit(workload, runner.samples(workload), EPOCHS, threads=1, ranks=ranks) for ranks in (1, 2)]

    return _compare(("One rank", "Two ranks", "Speed-up"), (RESNET, VWW), by_ranks)


SECTIONS = {
    each.__name__: each
    for each in (
        steps,
        memory,
        transformer,
        language,
        detectors,
        augment,
        centred,
        batch,
        threads,
        startup,
        keras,
        int8,
        peak,
        mpi,
    )
}


def _contest(runner: Runner, workload: Workload, peers: Peers) -> list[Run]:
    """Ours, then each peer's."""
    names = [name for own in peers.values() for name in own]
    ours, *others = runner.contest(Entrant(workload), *(Entrant(workload, name) for name in names))
    runs = dict(zip(names, others, strict=True))
    return [ours, *(min((runs[name] for name in own), key=lambda run: run.step_ms) for own in peers.values())]


def _compare(
    headings: Sequence[str], workloads: Sequence[Workload], pair: Callable[[Workload], Sequence[Run]]
) -> Table:
    yield "Workload, batch", *headings
    ratios = []
    for workload in workloads:
        first, second = (run.step_ms for run in pair(workload))
        ratios.append(first / second)
        yield _title(workload), Figure(first), Figure(second), times(ratios[-1])
    yield "Geometric mean", "", "", times(geometric_mean(ratios))


def _title(workload: Workload) -> str:
    return f"`{workload.model}`, {workload.batch}"
