"""Flags that several commands share."""

import os
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import click

from onert_cli.options import CHOICES, Arguments, flag

Command = TypeVar("Command", bound=Callable[..., Any])

PATH = click.Path(readable=False)
_TOPICS = {
    "Files": "--data --prompt --labels --output --draw --tensor --member --signature --state",
    "Classes": "--classes --add-classes --class-names --positive --class-weights --retain",
    "Tables": "--label-column --columns --drop-column --window-step",
    "Sounds and sentences": "--sample-rate --frontend --text-column --tokenizer",
    "Scale and layout": "--input-mean --input-std --data-layout",
    "Boxes and masks": "--anchors --max-detections --ignore-label",
    "Layers": "--train-last --train --freeze --lora --ranges --plan",
    "Quantizing and distilling": "--quantize --io-type --teacher",
    "Training": "--epochs --lr --augment --optimizer --schedule --momentum --weight-decay --clip-norm --reduction "
    "--label-smoothing --seed --no-shuffle --checkpoint --resume",
    "Scoring": "--val-split --val-data --val-labels --keep --patience --loss --baseline --require --report",
    "Batches and speed": "--batch-size --threads --micro-batch --profile",
}


class GroupedCommand(click.Command):
    """Its --help lists the flags by topic."""

    def format_options(self, context: click.Context, formatter: click.HelpFormatter) -> None:
        options = {each.opts[-1]: each for each in self.get_params(context) if isinstance(each, click.Option)}
        sections = {
            title: [options.pop(name) for name in names.split() if name in options] for title, names in _TOPICS.items()
        }
        for title, own in {**sections, "Other options": list(options.values())}.items():
            if own:
                with formatter.section(title):
                    formatter.write_dl([record for each in own if (record := each.get_help_record(context))])


def group(*decorators: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def choice(name: str, help: str) -> Callable[[Command], Command]:
    return click.option(flag(name), type=click.Choice(CHOICES[name]), help=help)


def number(name: str, kind: Callable[[str], Any], metavar: str, help: str, **more: Any) -> Callable[[Command], Command]:
    return click.option(flag(name), type=kind, metavar=metavar, help=help, **more)


def files(name: str, help: str, required: bool = False) -> Callable[[Command], Command]:
    return click.option(
        flag(name),
        type=PATH,
        metavar="[NAME=]PATH",
        multiple=True,
        required=required,
        callback=_split_names,
        help=help,
    )


def _split_names(context: click.Context, parameter: click.Parameter, given: Sequence[str]) -> Arguments | None:
    arguments = Arguments()
    for text in given:
        name, equals, path = text.partition("=")
        # A path may have an equals sign of its own, as in runs/lr=0.1/x.npy.
        is_named = equals and not os.path.exists(text) and not os.path.isdir(os.path.dirname(text) or os.devnull)
        arguments.append((name, path) if is_named else (None, text))
    return arguments or None


model = group(
    click.argument("model", type=PATH),
    click.option("--member", metavar="NAME", help="The model to use, in a bundle or C source that holds several."),
    click.option(
        "--signature", metavar="NAME", help="The model's signature.  [default: serving_default, or the one that fits]"
    ),
    click.option(
        "--state", metavar="IN=OUT", multiple=True, help="An output that the application feeds back into an input."
    ),
)
_DATA = "A folder of pictures, sounds or texts; a table; .jsonl, .npy, .npz or .bin. Once per input."
data, optional_data = files("data", _DATA, required=True), files("data", _DATA)
reading = group(
    click.option(
        "--label-column",
        metavar="NAME_OR_INDEX",
        help="The column of the table that holds the labels.",
    ),
    click.option("--columns", metavar="A,B,..", help="The columns that go to the model, in this order."),
    click.option("--drop-column", metavar="NAME", multiple=True, help="A column to leave out. Repeatable."),
    number("window_step", int, "N", "Cut a long table into windows as long as the input, N rows apart."),
    click.option("--text-column", metavar="NAME", help="The sentences.  [default: the one column of free text]"),
    click.option(
        "--tokenizer",
        type=PATH,
        metavar="FILE",
        help="Turns text into tokens.  [default: the one in the model's metadata or bundle]",
    ),
    number("sample_rate", int, "HZ", "The rate that the model takes sound at.  [default: its metadata]"),
    click.option(
        "--frontend", metavar="NAME", help="Turns sound into features: micro, micro-10ms, openwakeword or its folder."
    ),
    click.option(
        "--input-mean",
        metavar="M",
        help="Inputs become (x - M) / S. One value, or one per channel with commas.",
    ),
    click.option("--input-std", metavar="S", help="See --input-mean."),
    choice("data_layout", "The data's layout, when it is not the model's."),
    click.option("--anchors", type=PATH, metavar="FILE", help="For a detector that does not carry its anchors."),
    click.option(
        "--class-names",
        metavar="FILE|A,B,..",
        help="The model's classes in order.  [default: its metadata, else a labels.txt beside it]",
    ),
    click.option(
        "--positive", metavar="NAME", help="For one output: the folder that should trigger it. No other should."
    ),
)
labels = group(
    files("labels", "Class indices or names, targets, boxes or masks. Once per output; NAME may be an inner tensor."),
    number("ignore_label", int, "N", "The pixels of a mask that do not count.  [default: 255]"),
    choice("loss", "auto goes by the model's ending and the labels.  [default: auto]"),
)
selection = group(
    number("train_last", int, "N", "Train only the last N layers that have weights."),
    click.option(
        "--train",
        metavar="GLOB",
        multiple=True,
        help="Train only these layers or weights, as `inspect` names them.",
    ),
    click.option("--freeze", metavar="GLOB", multiple=True, help="Leave these layers or weights as they are."),
    number("lora", int, "RANK", "Train low-rank adapters, and merge them.  [default: 8 for a language model, else 0]"),
)
proof = group(
    click.option(
        "--require",
        metavar="CONDITION",
        multiple=True,
        help="Exit with 3 unless this holds, such as 'accuracy>=0.9'.",
    ),
    click.option("--report", type=PATH, metavar="FILE.html", help="Write a self-contained report."),
)
running = group(
    number(
        "batch_size",
        int,
        "N",
        "Samples in a batch.  [default: 32, but to train: 8 on boxes, masks or streams, 4 on language]",
    ),
    number("threads", int, "N", "The most threads to use.  [default: the cores allowed to the process]"),
    number("micro_batch", int, "N", "Samples that a thread takes at a time.  [default: automatic]"),
    click.option("--json", "as_json", is_flag=True, help="Print one JSON document to stdout."),
    click.option("-q", "--quiet", is_flag=True, help="Print only warnings and errors."),
)
