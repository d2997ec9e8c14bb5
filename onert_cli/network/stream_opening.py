"""Gives each input of a model that keeps state its streams, from arrays, tables or sound files."""

from dataclasses import replace

from onert_cli.compiler.state import make_explicit
from onert_cli.data.naming import Port
from onert_cli.data.readers import Given, Opened, Wanted, binary
from onert_cli.data.sound.hearing import Hearing
from onert_cli.data.source import Picked
from onert_cli.data.streams.arrays import find_arrays, read_streams
from onert_cli.data.streams.steps import Steps, TableSteps
from onert_cli.errors import DataError, UsageError
from onert_cli.events import Events
from onert_cli.formats import ModelFile
from onert_cli.network.data_opening import DataOpener
from onert_cli.options import DataOptions
from onert_cli.tasks.triggers import Listening

# Seconds before a clip, for the model to settle, and after it, for the model to answer.
SILENCE = (1.0, 0.5)


class StreamOpener(DataOpener):
    def __init__(self, file: ModelFile, options: DataOptions, events: Events, listening: Listening | None) -> None:
        super().__init__(file, options, events)
        self._listening = listening

    def _open_one(self, port: Port, given: Given, wanted: Wanted, label_column: str | int | None) -> Opened:
        if (arrays := find_arrays(given, wanted, binary.SAMPLE_KEYS, "the data array")) is not None:
            if label_column is not None:
                raise UsageError(f"--label-column needs a table as --data, but that is {arrays.name}.")
            return read_streams(arrays, wanted)
        wanted = replace(wanted, table=replace(wanted.table, has_streams=True))
        opened = super()._open_one(port, given, wanted, label_column)
        if isinstance(opened.samples, Steps):
            return opened
        if opened.samples.ties is None:
            raise DataError(
                f"The model keeps state between calls, so it takes streams, and {opened.samples.name} holds none. "
                "Give arrays, tables or sound files."
            )
        steps, labels = TableSteps(opened.samples), opened.labels
        is_by_file = labels is not None and label_column is None
        return replace(
            opened, samples=steps, labels=Picked(labels, steps.bounds[1:] - 1) if labels and is_by_file else labels
        )

    def _choose_hearing(self, port: Port, wanted: Wanted, options: DataOptions) -> Hearing:
        listening = self._listening
        front_end = options.frontend or (listening.front_end if listening else None)
        hearing = super()._choose_hearing(port, wanted, replace(options, frontend=front_end))
        frames, rate = hearing.frames, hearing.rate
        if hearing.channels != 1 or frames is None:
            raise DataError(f"Sound files make mono streams, which '{port.name}' does not take. Give it arrays.")
        if rate is None:
            raise DataError(f"A stream of sound needs a rate. Give that of '{port.name}' as --sample-rate.")
        if front_end and options.frontend is None:
            hearing = replace(hearing, origin="metadata" if listening and listening.manifest else "family")
        before, after = (round(seconds * rate) for seconds in (SILENCE if listening else (0, 0)))
        if (made := hearing.front_end) is None:
            hop = frames
        elif make_explicit(self._file.model).needs_streams:
            hop = frames - made.frame + made.step
        else:
            # Its application slides it along, and has heard a whole window of silence before the first clip.
            hop, before = made.step, before + frames // made.step * made.step
        return replace(hearing, hop=hop, silence=(before, after))
