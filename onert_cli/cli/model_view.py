"""The result of inspect, as lines for people."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

from onert_cli.cli.text import format_bytes, table, wrapped
from onert_cli.wording import format_numbers, plural, printable

_MOST_LABELS = 10
_TASKS_WITH_CLASSES = ("classification", "multi-label", "detection", "segmentation")


def show_model(result: Mapping[str, Any]) -> Iterator[str]:
    name = result["model"] + (f", {result['member']}" if "member" in result else "")
    yield from wrapped(f"{name}: {result['format']}, {plural(result['operators'], 'operator')}")
    if len(result["signatures"]) > 1:
        names = ", ".join(each["name"] for each in result["signatures"])
        yield from wrapped(f"Signatures: {names}. This shows {result['signature']}; --signature NAME shows another.")
    for side, title in (("inputs", "Input"), ("outputs", "Output")):
        ports = [port for port in result[side] if "language" not in result or "kv_cache" not in port["name"]]
        rows = [(p["position"], p["name"], p["shape_signature"], p["dtype"], _details(p)) for p in ports]
        yield from table((title, "Name", "Shape", "Type", ""), ">*<<~", rows)
    if result["layers"]:
        rows = [
            (layer["opcode"], f"{layer['parameters']:,}", _scheme(layer), _trains(layer), layer["name"])
            for layer in result["layers"]
        ]
        yield from table(("Operator", "Parameters", "Scheme", "Trains", "Layer"), "<>~~*", rows)
    if "plan" in result:
        yield from _plan(result["plan"])
    yield f"\nTrainable parameters: {result['trainable_parameters']:,}"
    if "detector" in result:
        yield from wrapped(f"Detector: {result['detector']['text']}")
    if language := result.get("language"):
        template = f", {language['template']}" if language["template"] else ""
        yield from wrapped(
            f"Language model: {language['vocabulary']:,} tokens, up to {language['most_tokens']:,} at once{template}"
        )
    if states := result.get("state"):
        values = sum(math.prod(state["shape"]) for state in states)
        yield from wrapped(
            f"State: {values:,} values in {plural(len(states), 'tensor')}, kept between calls. Data is streams."
        )
    if pairs := result.get("suggested_state"):
        yield from wrapped(f"May be state, if the application feeds it back: --state {' --state '.join(pairs)}")
    if word := result.get("wake_word"):
        origin = f"'{word['word']}', by {word['manifest']}" if word["manifest"] else "no manifest"
        yield from wrapped(f"Wake word: {origin}; cutoff {word['cutoff']:g} on the mean of {word['window']}")
    if "memory_bytes" in result:
        yield f"Memory for training: about {format_bytes(result['memory_bytes'])}, besides Python itself"
    if "circle_plus" in result:
        stored = (f"{name} {value}" for name, value in result["circle_plus"].items() if value)
        yield from wrapped(f"circle+ settings: {', '.join(stored)}")
    if "tokenizer" in result:
        yield from wrapped(f"Tokenizer: {result['tokenizer']}, from its metadata")
    for blocker in result["blockers"]:
        yield from wrapped(f"Blocked: {blocker}")
    if "usable_tensors" in result and result["blockers"]:
        yield from wrapped(f"Tensors ahead of that, for --labels NAME=PATH: {', '.join(result['usable_tensors'])}")
    if "fit_command" in result:
        has_classes = result["task"] in _TASKS_WITH_CLASSES
        yield f"\nTo train it{' (add --classes auto for classes of your own)' * has_classes}:"
        yield printable(f"  {result['fit_command']}")


def _details(port: Mapping[str, Any]) -> str:
    details = []
    if "scale" in port:
        details.append(f"scale {port['scale']:g}, zero point {port['zero_point']}")
    if "sample_rate" in port:
        details.append(f"sound at {port['sample_rate']:,} Hz, {plural(port['channels'], 'channel')}")
    for name, values in port.get("normalization", {}).items():
        details.append(f"{name} {format_numbers(values)}")
    if labels := port.get("labels"):
        details.append(
            f"{len(labels):,} labels: {', '.join(labels[:_MOST_LABELS])}" + ", ..." * (len(labels) > _MOST_LABELS)
        )
    return "; ".join(details)


def _scheme(layer: Mapping[str, Any]) -> str:
    scheme, activations = layer["scheme"], layer["activations"]
    return str(scheme) if activations in scheme.split() else f"{scheme}, {activations} activations"


def _trains(layer: Mapping[str, Any]) -> str:
    if not layer["trainable"]:
        return f"no: {layer['reason']}"
    return "yes" if all(weight["trainable"] for weight in layer["weights"]) else "in part"


def _plan(plan: Mapping[str, Any]) -> Iterator[str]:
    def backward(operation: Mapping[str, Any]) -> str:
        return "updates" if operation["updates_weights"] else "passes" if operation["required_for_backward"] else ""

    rows = [
        (op["index"], op["backend"], op["opcode"], backward(op), op["shape"], op["output"]) for op in plan["operations"]
    ]
    yield from table(("#", "Backend", "Operation", "Backward", "Shape", "Output"), "><<<~*", rows)
    yield ""
    yield from wrapped(f"Backward order: {' '.join(map(str, plan['backward_order'])) or 'none'}")
    users = "shared by" if plan["shared"] else "for each of"
    yield from wrapped(
        f"Arena: {format_bytes(plan['arena_bytes'])} {users} {plural(plan['threads'], 'thread')}, "
        f"at {plural(plan['micro_batch'], 'run')} a time, on {plan['kernels']} kernels"
    )
    peaks = (f"{role} {format_bytes(size)}" for role, size in plan["peak_bytes"].items())
    yield from wrapped(f"At their peaks: {', '.join(peaks)}")
