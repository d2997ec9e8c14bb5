"""Matches `NAME=PATH` arguments to a model's tensors."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from onert_cli.data.readers import Given
from onert_cli.errors import DataError
from onert_cli.ir import Model
from onert_cli.ir.decisions import scores_behind
from onert_cli.ir.operand import short_name
from onert_cli.options import Arguments, PathLike

# A name of None takes the next tensor in the subgraph's own order.
Named = Sequence[tuple[str | None, Given]]


def named(given: Any) -> Named:
    """From the command line's arguments, a dict, a single path or array, or None."""
    if isinstance(given, Arguments):
        return given
    if isinstance(given, Mapping):
        return [(str(name), value) for name, value in given.items()]
    return [] if given is None else [(None, given)]


def paths_in(*given: Any) -> list[PathLike]:
    return [value for each in given for _, value in named(each) if isinstance(value, str | os.PathLike)]


@dataclass(frozen=True)
class Port:
    """A tensor of the main graph, as users know it."""

    tensor: int
    # Signature names come first.
    names: tuple[str, ...]
    # Among the graph's inputs or outputs. None for an inner tensor.
    position: int | None

    @property
    def name(self) -> str:
        return self.names[0]


def _ports(model: Model, tensors: Sequence[int], side: str) -> list[Port]:
    signed = [getattr(signature, side) for signature in model.signatures if signature.subgraph == model.entry]
    ports = []
    for position, tensor in enumerate(tensors):
        names = [name for mapping in signed for name, index in mapping.items() if index == tensor]
        names.append(model.main.operands[tensor].name or str(position))
        ports.append(Port(tensor, tuple(dict.fromkeys(names)), position))
    return ports


def input_ports(model: Model) -> list[Port]:
    """Those that the application feeds back are no place for data, nor for labels."""
    return [port for port in _ports(model, model.main.inputs, "inputs") if port.tensor not in dict(model.feedback)]


def output_ports(model: Model) -> list[Port]:
    ports, fed_back = _ports(model, model.main.outputs, "outputs"), dict(model.feedback).values()
    # A bare recurrent cell answers with its state.
    return [port for port in ports if port.tensor not in fed_back] or ports


def as_labelled(model: Model, port: Port) -> Port:
    """An output that gives only the winning class is trained and scored by the scores behind it."""
    return replace(port, tensor=scores_behind(model.main, port.tensor))


def find_input(model: Model, name: str) -> Port:
    ports = input_ports(model)
    if port := _find(ports, name):
        return port
    raise DataError(f"The model has no input '{name}'. Its inputs are {_listed(ports)}.")


def find_output(model: Model, name: str) -> Port:
    """An output, or else any tensor that an operator computes."""
    ports = output_ports(model)
    if port := _find(ports, name):
        return port
    names = {index: model.main.operands[index].name for op in model.main.operations for index in op.outputs}
    found = [index for index, whole in names.items() if whole == name] or [
        index for index, whole in names.items() if short_name(whole) == name
    ]
    if len(found) > 1:
        raise DataError(f"{len(found)} tensors are called '{name}'. `inspect --plan` shows their whole names.")
    if not found:
        raise DataError(
            f"The model has no output or inner tensor '{name}'. Its outputs are {_listed(ports)}; "
            "`inspect --plan` shows the inner tensors."
        )
    return next((port for port in ports if port.tensor == found[0]), Port(found[0], (name,), None))


def assign_inputs(model: Model, given: Named, flag: str) -> dict[Port, Given]:
    by_name = [(find_input(model, name), value) for name, value in given if name is not None]
    return _assign(input_ports(model), by_name, given, flag, "inputs")


def assign_outputs(model: Model, given: Named, ports: Sequence[Port], flag: str) -> dict[Port, Given]:
    """Unnamed ones go to the first of `ports` that no name takes."""
    by_name = [(as_labelled(model, find_output(model, name)), value) for name, value in given if name is not None]
    return _assign(ports, by_name, given, flag, "outputs")


def doubt_order(model: Model, side: str, given: Named, unnamed: int, flag: str) -> list[str]:
    """A warning if `unnamed` arguments would go to other tensors in the order in which the signature lists them."""
    find, ports = (find_input, input_ports(model)) if side == "inputs" else (find_output, output_ports(model))
    taken = {find(model, name) for name, _ in given if name is not None}
    free = [port for port in ports if port not in taken]
    listed = [
        index for each in model.signatures if each.subgraph == model.entry for index in getattr(each, side).values()
    ]
    signed = sorted(free, key=lambda port: listed.index(port.tensor) if port.tensor in listed else len(listed))
    if signed[:unnamed] == free[:unnamed]:
        return []
    stored, shown = (", ".join(f"'{port.name}'" for port in order) for order in (free, signed))
    return [
        f"What has no name goes to the {side} in their stored order, {stored}, but the signature lists them as "
        f"{shown}. To be sure, pass {flag} NAME=PATH."
    ]


def _assign(
    ports: Sequence[Port], by_name: Sequence[tuple[Port, Given]], given: Named, flag: str, side: str
) -> dict[Port, Given]:
    assigned: dict[Port, Given] = {}
    for port, value in by_name:
        if port in assigned:
            raise DataError(f"{flag} is given twice for '{port.name}'.")
        assigned[port] = value
    unnamed = [value for name, value in given if name is None]
    free = [port for port in ports if port not in assigned]
    if len(unnamed) > len(free):
        raise DataError(f"{flag} is given {len(given)} times, but the model's {side} are {_listed(ports)}.")
    assigned.update(zip(free, unnamed, strict=False))
    return dict(sorted(assigned.items(), key=lambda item: (item[0].position is None, item[0].position or 0)))


def _find(ports: Sequence[Port], name: str) -> Port | None:
    by_name = [port for port in ports if port.name == name] or [port for port in ports if name in port.names]
    return next(iter(by_name or [port for port in ports if str(port.position) == name]), None)


def _listed(ports: Sequence[Port]) -> str:
    return ", ".join(f"{port.position}: '{port.name}'" for port in ports) or "none"
