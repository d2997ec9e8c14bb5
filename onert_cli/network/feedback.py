"""`--state`: the outputs that the application feeds back into inputs, which the file itself does not tell."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from onert_cli.data.naming import Port, find_input, find_output, input_ports, output_ports
from onert_cli.errors import DataError, UsageError
from onert_cli.formats import ModelFile
from onert_cli.ir import Model

_STATE_WORDS = re.compile(r"state|cache|hidden|memory|buffer|past|present|(?<![a-z])(h|c|hn|cn|kv)(?![a-z])")
_DIRECTION_WORDS = re.compile(
    r"serving_default|:\d+$|input|output|prev|next|new|old|updated|(?<![a-z])(in|out)(?![a-z])"
)


def with_feedback(file: ModelFile, pairs: Sequence[str]) -> ModelFile:
    model, found = file.model, dict[int, int]()
    for pair in pairs:
        old, equals, new = (part.strip() for part in pair.partition("="))
        if not (old and equals and new):
            raise UsageError(f"--state takes an input and an output, as in 'state_in=state_out', not '{pair}'.")
        try:
            ports = find_input(model, old), find_output(model, new)
        except DataError as error:
            raise UsageError(f"--state {pair}: {error}") from None
        if ports[1].position is None:
            raise UsageError(f"--state {pair}: '{new}' is an inner tensor, which no application can feed back.")
        if found.setdefault(ports[0].tensor, ports[1].tensor) != ports[1].tensor:
            raise UsageError(f"--state gives '{old}' two outputs.")
    if pairs and len(found) == len(model.main.inputs):
        raise UsageError("--state leaves the model no input for the data.")
    return file.fed_back(tuple(found.items()))


def doubt_feedback(model: Model) -> Iterator[str]:
    """Warnings about the pairs that were given."""
    operands = model.main.operands
    for new, count in Counter(new for _, new in model.feedback).items():
        if count > 1:
            yield f"--state feeds the output '{operands[new].name}' into several inputs. Check the pairs."
    for old, new in model.feedback:
        if operands[old].quantization != operands[new].quantization:
            yield (
                f"The state '{operands[old].name}' has another scale than the output that feeds it. The application "
                "must convert it, and not copy its bytes."
            )


def suggest_feedback(model: Model) -> list[tuple[Port, Port]]:
    """Inputs and outputs of one shape and type. The input that is left for the data may have its twin too."""
    operands, inputs, outputs = model.main.operands, input_ports(model), output_ports(model)

    def form(port: Port) -> tuple[object, ...]:
        return operands[port.tensor].shape, operands[port.tensor].type

    def stem(port: Port) -> str:
        return re.sub(r"[\W_]", "", _DIRECTION_WORDS.sub("", port.name.lower()))

    def is_called_state(port: Port) -> bool:
        return bool(_STATE_WORDS.search(port.name.lower()))

    if len(inputs) < 2 or len(outputs) < 2:
        return []
    data = min(inputs, key=lambda port: (is_called_state(port), operands[port.tensor].size, port.position))
    pairs, free = [], sorted(outputs, key=lambda port: not is_called_state(port))
    for port in (port for port in inputs if port != data):
        alike = [each for each in free if form(each) == form(port)]
        named = [each for each in alike if stem(each) == stem(port) and is_called_state(port)]
        if len(free) > 1 and (named or len(alike) == 1):
            pairs.append((port, (named or alike)[0]))
            free.remove(pairs[-1][1])
    return pairs
