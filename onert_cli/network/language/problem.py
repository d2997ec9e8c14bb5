"""A language model with its task, ready for sequences up to some length."""

from dataclasses import dataclass, field

from onert_cli.data.inputs import InputSpec
from onert_cli.data.language import sequences
from onert_cli.data.naming import Port
from onert_cli.data.shapes import FREE
from onert_cli.executor.packing import Packing
from onert_cli.formats import ModelFile
from onert_cli.ir import TrainableGraph
from onert_cli.network.language.decoder import POSITION, Decoder
from onert_cli.network.language.lowering import Lowering
from onert_cli.network.preprocessing import Origin, Preprocessing
from onert_cli.network.problem import Problem
from onert_cli.tasks.dense import CATEGORICAL
from onert_cli.tasks.language import Language
from onert_cli.tasks.outputs import Output

# What a plain model of any length is given at most. One whose table of positions is shorter says so.
_MOST_FREE_POSITIONS = 2048


class LanguageModel:
    """`file` is entered at the decoder."""

    def __init__(self, file: ModelFile, decoder: Decoder) -> None:
        self.file, self.decoder, self._lowering = file, decoder, Lowering.of(file, decoder)
        self._graph: TrainableGraph | None = None
        if decoder.shape is None:
            self._graph, self.room = self._lowering.with_cache(file)
        else:
            self.room = decoder.shape[1]
        self._is_free = self.room == FREE
        if self._is_free:
            self.room = _MOST_FREE_POSITIONS

    @property
    def fed(self) -> dict[Port, str]:
        return {self.decoder.entry: sequences.TOKENS} if self.decoder.has_cache else self.decoder.fed

    def problem(self, longest: int, origin: Origin = Origin.METADATA) -> "LanguageProblem":
        decoder, operands = self.decoder, self.file.model.main.operands
        rows, width = decoder.shape[0] if decoder.shape else 1, longest if self._is_free else self.room
        inputs = [
            InputSpec(port, operands[port.tensor], (rows, width), (width,), None, rows, False) for port in self.fed
        ]
        output = Output(decoder.logits, operands[decoder.logits.tensor], (decoder.vocabulary,), [0], None)
        packing = Packing(decoder.entry.tensor, decoder.inputs[POSITION].tensor, longest) if decoder.has_cache else None
        return LanguageProblem(
            inputs,
            [decoder.logits],
            [Preprocessing(origin)] * len(inputs),
            [Language(output, CATEGORICAL)],
            self.file.model.signature,
            packing=packing,
            model=self,
        )

    def lower(self, file: ModelFile, width: int) -> TrainableGraph:
        """For this file, or for what training has made of it."""
        if self._graph is None:
            return self._lowering.plain(file, width)
        graph = self._graph if file.model is self.file.model else self._lowering.with_cache(file)[0]
        return graph.part(graph.outputs)


@dataclass(frozen=True)
class LanguageProblem(Problem):
    model: LanguageModel = field(kw_only=True)

    @property
    def width(self) -> int:
        return self.inputs[0].sample_shape[0]

    def lower(self, file: ModelFile) -> TrainableGraph:
        return self.model.lower(file, self.width)
