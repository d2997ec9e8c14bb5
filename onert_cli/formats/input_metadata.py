"""What TFLite metadata says of inputs that take sounds or sentences."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from onert_cli.errors import ModelError
from onert_cli.formats.graphs import located
from onert_cli.formats.metadata import described_subgraph, packed_files
from onert_cli.formats.reader import ModelFile

REGEX, BERT, SENTENCEPIECE = "RegexTokenizer", "BertTokenizer", "SentencePieceTokenizer"
_FILE_FIELDS = {REGEX: "vocabulary", BERT: "vocabulary", SENTENCEPIECE: "model"}


class AudioFormat(NamedTuple):
    sample_rate: int
    channels: int


@dataclass(frozen=True)
class StatedTokenizer:
    kind: str
    # The file that is packed with the model, which may be missing.
    member: str
    delimiter: str

    def content(self, file: ModelFile) -> bytes:
        with located(file.name):
            if (content := packed_files(file).get(self.member)) is None:
                raise ModelError(f"its tokenizer's file {self.member!r} is not packed with it; give --tokenizer FILE")
        return content


@dataclass(frozen=True)
class InputDescription:
    """Keys are positions in the main subgraph's inputs."""

    names: Mapping[int, str] = field(default_factory=dict)
    audio: Mapping[int, AudioFormat] = field(default_factory=dict)
    tokenizer: StatedTokenizer | None = None


def describe_inputs(file: ModelFile) -> InputDescription:
    """Never raises: `read_description` reports damaged metadata."""
    try:
        subgraph = described_subgraph(file)
    except ModelError:
        return InputDescription()
    if subgraph is None or not (inputs := subgraph["inputs"]):
        return InputDescription()
    tokenizers = [
        StatedTokenizer(
            kind,
            next((each.text("name") for each in unit["options"][_FILE_FIELDS[kind]]), ""),
            unit["options"].text("delimiter") if kind == REGEX else "",
        )
        for unit in (*subgraph["input_process_units"], *inputs[0]["process_units"])
        if (kind := unit.member("options_type")) in _FILE_FIELDS and unit["options"] is not None
    ]
    audio = {
        position: AudioFormat(content["properties"]["sample_rate"], content["properties"]["channels"])
        for position, tensor in enumerate(inputs)
        if (content := tensor["content"]) is not None
        if content.member("properties_type") == "Audio" and content["properties"] is not None
    }
    names = {position: tensor.text("name") for position, tensor in enumerate(inputs)}
    return InputDescription(names, audio, next(iter(tokenizers), None))
