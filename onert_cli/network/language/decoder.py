"""Finds the signature in which a file predicts tokens, and what each of its inputs is for."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from onert_cli.compiler.support import needed_inputs
from onert_cli.data.inputs import declared_shape
from onert_cli.data.language.sequences import POSITIONS, PRESENCE, TOKENS_OR_ZERO
from onert_cli.data.naming import Port, input_ports, output_ports
from onert_cli.errors import ModelError
from onert_cli.formats import ModelFile
from onert_cli.formats.language_bundles import EMBEDDER, PER_LAYER_EMBEDDER
from onert_cli.ir import Graph, Model, Shape

IDS, POSITION, MASK, CACHE = "ids", "position", "mask", "cache"
# The first that matches an input's name is its role.
_ROLES = {
    MASK: "mask",
    CACHE: r"cache(?!_pos)|past|(?<![a-z])kv(?![a-z])",
    POSITION: r"(?<![a-z])pos",
    PER_LAYER_EMBEDDER: "per_layer",
    EMBEDDER: "embed",
    IDS: r"token(?!_type)|(?<![a-z])(input_)?ids",
}
_LOOKUPS = ("GATHER", "GATHER_ND", "EMBEDDING_LOOKUP")
_INDEX_TYPES = ("int32", "int64")


@dataclass(frozen=True)
class Decoder:
    """Either takes one token and a cache of those before it, or is plain, and takes whole rows of tokens."""

    subgraph: int
    # By role, without the caches.
    inputs: Mapping[str, Port]
    logits: Port
    vocabulary: int
    # Of a plain one's inputs: [rows, positions], where the positions may be free.
    shape: Shape | None

    @property
    def has_cache(self) -> bool:
        return self.shape is None

    @property
    def entry(self) -> Port:
        """Where the tokens go. Their embeddings are made inside the graph that trains."""
        return self.inputs.get(IDS) or self.inputs[EMBEDDER]

    @property
    def fed(self) -> dict[Port, str]:
        """For a plain one: what each input gets."""
        contents = {IDS: TOKENS_OR_ZERO, MASK: PRESENCE, POSITION: POSITIONS}
        return {self.inputs[role]: what for role, what in contents.items() if role in self.inputs}


def find_decoder(file: ModelFile, signature: str | None = None) -> Decoder | None:
    """Raises if the file is plainly a language model, but of a kind that cannot be trained."""
    signatures = sorted(file.model.signatures, key=lambda each: (not each.key.startswith("decode"), each.key))
    subgraphs = [each.subgraph for each in signatures if signature in (None, each.key)]
    for subgraph in dict.fromkeys(subgraphs if signatures or signature else [0]):
        model = file.entered_at(subgraph).model
        try:
            if decoder := _with_cache(model) or _plain(model):
                return decoder
        except ModelError as error:
            raise ModelError(f"{file.name}: its signature '{model.signature}' {error}") from None
    return None


def _role(port: Port) -> str | None:
    return next((role for role, words in _ROLES.items() if re.search(words, port.name.lower())), None)


def _with_cache(model: Model) -> Decoder | None:
    operands, ports = model.main.operands, input_ports(model)
    logits = next((port for port in output_ports(model) if "logits" in port.name.lower()), None)
    roles = {port: _role(port) for port in ports}
    if logits is None or not {CACHE, POSITION} <= {*roles.values()} or {IDS, EMBEDDER}.isdisjoint(roles.values()):
        return None
    needed, inputs = needed_inputs(model.main, [logits.tensor]), dict[str, Port]()
    for port, role in roles.items():
        if port.tensor in needed and role != CACHE and (role is None or inputs.setdefault(role, port) != port):
            raise ModelError(f"takes '{port.name}', which is none of a decoder's tokens, position, mask and cache.")
    shape = operands[logits.tensor].shape
    if POSITION not in inputs or {IDS, EMBEDDER}.isdisjoint(inputs) or not shape:
        return None
    if operands[inputs[POSITION].tensor].size != 1 or operands[logits.tensor].size != shape[-1]:
        raise ModelError("takes several tokens at once. Training needs a 'decode' signature with a batch of 1.")
    return Decoder(model.entry, inputs, logits, shape[-1], None)


def _plain(model: Model) -> Decoder | None:
    """It looks tokens up in a table with as many rows as it has logits at each position."""
    operands, ports = model.main.operands, input_ports(model)
    inputs = {_role(port) or IDS: port for port in ports}
    if len(inputs) != len(ports) or IDS not in inputs or not inputs.keys() <= {IDS, MASK, POSITION}:
        return None
    tokens = operands[inputs[IDS].tensor]
    if len(tokens.shape) != 2 or any(operands[port.tensor].shape != tokens.shape for port in ports):
        return None
    # Keras leaves an embedding's input float unless it is told otherwise.
    if tokens.type not in (*_INDEX_TYPES, "float32") or declared_shape(tokens)[1] == 1:
        return None
    lookups = (each for graph in model.subgraphs for each in _looked_up(graph))
    sizes = {shape[0] for shape in lookups if len(shape) == 2}
    for port in output_ports(model):
        if (shape := operands[port.tensor].shape)[:2] == tokens.shape and len(shape) == 3 and shape[2] in sizes:
            return Decoder(model.entry, inputs, port, shape[2], declared_shape(tokens))
    return None


def _looked_up(graph: Graph) -> Iterator[Shape]:
    for operation in graph.operations:
        if operation.opcode in _LOOKUPS:
            read = (graph.operands[index] for index in operation.inputs if index is not None)
            yield from (each.shape for each in read if each.is_real)
