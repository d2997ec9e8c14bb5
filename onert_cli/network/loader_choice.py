"""Whether a command's labels are boxes, or its data streams or language, and so which loader opens them."""

import os
from collections import Counter
from pathlib import Path

from onert_cli.data.naming import Named
from onert_cli.data.readers.annotation_signs import looks_annotated
from onert_cli.errors import UsageError
from onert_cli.events import Events
from onert_cli.formats import ModelFile
from onert_cli.network.box_loading import BoxLoader
from onert_cli.network.language.loading import LanguageLoader, find_language
from onert_cli.network.loading import Loader
from onert_cli.network.stream_loading import StreamLoader, takes_streams
from onert_cli.options import DataOptions, flag
from onert_cli.tasks.detection.finding import find_family

_ONLY_FOR_BOXES = (".json", ".xml", ".yaml", ".yml")
_MOST_NOTES = 3
_BOX_OPTIONS = ("anchors", "max_detections")


def choose_loader(file: ModelFile, data: Named, labels: Named, options: DataOptions, events: Events) -> Loader:
    if decoder := find_language(file, data, labels, options):
        return LanguageLoader(file, options, events, decoder)
    if are_boxes(file, data, labels, options):
        if getattr(options, "ignore_label", None) is not None:
            raise UsageError("--ignore-label is for masks, and these labels are boxes.")
        return BoxLoader(file, options, events)
    refuse_box_options(options)
    return plain_loader(file, data, options, events)


def plain_loader(file: ModelFile, data: Named, options: DataOptions, events: Events) -> Loader:
    return (StreamLoader if takes_streams(file, data, options) else Loader)(file, options, events)


def refuse_box_options(options: DataOptions) -> None:
    for name in _BOX_OPTIONS:
        if getattr(options, name, None) is not None:
            raise UsageError(f"{flag(name)} is for a detector that is given pictures, with boxes as their labels.")
    if getattr(options, "classes", None) == 1:
        raise UsageError("--classes must be auto or a whole number from 2, not 1. Only a detector can have one class.")


def are_boxes(file: ModelFile, data: Named, labels: Named, options: DataOptions) -> bool:
    """Arrays for a detector's outputs are plain targets, as for any other model."""
    if len(data) != 1 or len(labels) > 1 or options.label_column is not None or (labels and labels[0][0] is not None):
        return False
    given = data[0][1], labels[0][1] if labels else None
    if not looks_annotated(*given):
        return False
    paths = [Path(os.path.expanduser(each)) for each in given if isinstance(each, str | os.PathLike)]
    if any(path.suffix.lower() in _ONLY_FOR_BOXES for path in paths) or (labels and _holds_boxes(paths[-1])):
        return True
    family = find_family(file)
    # A FOMO's map could as well be given masks.
    return family is not None and (family.gives_sizes or not labels or not paths[-1].is_dir())


def _holds_boxes(folder: Path) -> bool:
    """A folder of masks may have a few text files too, such as its classes' names, or a JSON file beside each."""
    suffixes = Counter(Path(name).suffix.lower() for _, _, files in os.walk(folder) for name in files)
    texts = suffixes[".xml"] + suffixes[".txt"] + max(0, suffixes[".json"] - suffixes[".png"])
    return texts > min(_MOST_NOTES, suffixes.total() - texts)
