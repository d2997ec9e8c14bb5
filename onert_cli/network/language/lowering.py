"""The graph in which a language model trains: from tokens to logits, over whole sequences."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from onert_cli.backends.train.layers.base import Reshaping, require
from onert_cli.backends.train.layers.indexing import Lookup
from onert_cli.compiler.attention import attend_at_once
from onert_cli.compiler.lowering import lower
from onert_cli.errors import ModelError
from onert_cli.formats import ModelFile
from onert_cli.formats.graphs import located
from onert_cli.formats.language_bundles import EMBEDDER, PER_LAYER_EMBEDDER, LanguageBundle
from onert_cli.formats.reader import parse_model
from onert_cli.ir import Model, TrainableGraph
from onert_cli.network.language.decoder import IDS, MASK, POSITION, Decoder


@dataclass(frozen=True)
class Lowering:
    decoder: Decoder
    # By the inputs that they compute. They never train, so they hold for every version of the file.
    embedders: Mapping[int, TrainableGraph]

    @classmethod
    def of(cls, file: ModelFile, decoder: Decoder) -> "Lowering":
        parts = (part for part in (EMBEDDER, PER_LAYER_EMBEDDER) if part in decoder.inputs)
        return cls(decoder, {decoder.inputs[part].tensor: _lower_embedder(file, decoder, part) for part in parts})

    def with_cache(self, file: ModelFile) -> tuple[TrainableGraph, int]:
        """Its rows are tokens. Also gives how many of those a sequence can have."""
        decoder, mask = self.decoder, self.decoder.inputs.get(MASK)
        graph = lower(file.model, [decoder.logits.tensor])
        with located(file.name):
            graph, room = attend_at_once(graph, decoder.inputs[POSITION].tensor, mask.tensor if mask else None)
            self._embed(graph)
            known = {decoder.entry.tensor, decoder.inputs[POSITION].tensor}
            if others := set(graph.inputs) - known:
                raise ModelError(f"it reads '{graph.operands[min(others)].name}' for something other than attention")
        return _with_fixed_tables(graph), room

    def plain(self, file: ModelFile, positions: int) -> TrainableGraph:
        assert self.decoder.shape is not None
        shapes = {port.tensor: (self.decoder.shape[0], positions) for port in self.decoder.fed}
        graph = lower(file.model, [self.decoder.logits.tensor], shapes)
        return _with_fixed_tables(graph.part([_before_softmax(graph)]))

    def _embed(self, graph: TrainableGraph) -> None:
        entry = self.decoder.entry.tensor
        for index, embedder in self.embedders.items():
            offset, (tokens,), (output,) = len(graph.operands), embedder.inputs, embedder.outputs
            wanted = graph.operands[index]
            require(embedder.operands[output].shape == wanted.shape, f"its embedder does not fit '{wanted.name}'")
            for operation in graph.operations:
                operation.rewire(index, output + offset)
            graph.operands += (replace(each, origin=None) for each in embedder.operands)
            first = [operation.clone() for operation in embedder.operations]
            for operation in first:
                operation.inputs = {at: entry if x == tokens else x + offset for at, x in operation.inputs.items()}
                operation.outputs, operation.origin = tuple(y + offset for y in operation.outputs), None
            graph.operations[:0] = first
            if index == entry and IDS not in self.decoder.inputs:
                graph.operands[entry] = embedder.operands[tokens]
            else:
                graph.inputs.remove(index)


def _lower_embedder(file: ModelFile, decoder: Decoder, part: str) -> TrainableGraph:
    bundle, name = file.package, decoder.inputs[part].name
    if not isinstance(bundle, LanguageBundle) or part not in bundle.names():
        raise ModelError(
            f"{file.name} takes '{name}' from a {part} section, which is not with it. Train the .litertlm or .task "
            "file that holds both."
        )
    with located(where := str(bundle.path / part)):
        model = _for_one_token(parse_model(where, bundle.part(part)).model)
        return lower(model, model.main.outputs)


def _for_one_token(embedder: Model) -> Model:
    for subgraph in [each.subgraph for each in embedder.signatures] or [0]:
        graph = embedder.subgraphs[subgraph]
        if [graph.operands[index].size for index in graph.inputs] == [1] and len(graph.outputs) == 1:
            return replace(embedder, entry=subgraph)
    raise ModelError("it has no signature that embeds one token")


def _before_softmax(graph: TrainableGraph) -> int:
    producers, index = graph.producers(), graph.outputs[0]
    while (before := producers.get(index)) and (before.opcode == "SOFTMAX" or isinstance(before.layer, Reshaping)):
        require(getattr(before.layer, "beta", 1) == 1, "The model's last SOFTMAX has a temperature.")
        index = before.inputs[0]
    return index


def _with_fixed_tables(graph: TrainableGraph) -> TrainableGraph:
    """The last layer stays as it is, and is often the same table. So neither is among the weights."""
    for operation in graph.operations:
        if isinstance(operation.layer, Lookup) and operation.layer.table_position in operation.inputs:
            index = operation.inputs[operation.layer.table_position]
            graph.operands[index] = replace(graph.operands[index], origin=None)
    return graph
