"""What `fit` and `evaluate` do besides, when their labels are boxes."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any
from xml.etree.ElementTree import Element

from onert_cli.data.dataset import Dataset
from onert_cli.data.naming import named, paths_in
from onert_cli.events import Events
from onert_cli.formats import ModelFile
from onert_cli.network.detecting import find_objects
from onert_cli.network.loader_choice import are_boxes
from onert_cli.network.machine import SMALL_BATCH_SIZE, Machine
from onert_cli.network.mask_loading import is_folder
from onert_cli.network.network import Network
from onert_cli.network.stream_loading import takes_streams
from onert_cli.options import FitOptions
from onert_cli.rewrite.detector import with_max_detections
from onert_cli.tasks.detection.finding import require_family
from onert_cli.tasks.detection.scores import snapped
from onert_cli.tasks.detection.task import Detection


def prepare_for_boxes(file: ModelFile, data: Any, labels: Any, options: FitOptions) -> tuple[ModelFile, FitOptions]:
    """Masks and streams get the same small batches. With any other labels, both stay as they are."""
    if not are_boxes(file, named(data), named(labels), options):
        are_large = any(map(is_folder, paths_in(labels))) or takes_streams(file, named(data), options)
        return file, replace(options, batch_size=options.batch_size or SMALL_BATCH_SIZE) if are_large else options
    from onert_cli.data.readers.annotations import has_validation

    if options.val_split is None and options.val_data is None and not labels and has_validation(paths_in(data)[0]):
        options = replace(options, val_data=data)
    if options.max_detections is not None:
        file = with_max_detections(file, require_family(file).detector, options.max_detections)
    return file, replace(options, batch_size=options.batch_size or SMALL_BATCH_SIZE)


def worst_pictures(
    networks: Mapping[str, Network], machine: Machine, dataset: Dataset, events: Events
) -> list[Element]:
    """For the report, with a column for each of the `networks`."""
    task, boxes = next(iter(networks.values())).tasks[0], dataset.labels[0].source
    if not isinstance(task, Detection):
        return []
    from onert_cli.data.readers.annotations import BoxSource
    from onert_cli.report.pictures import Gallery, picture_sections

    assert isinstance(boxes, BoxSource)
    found = {title: find_objects(task.family, each, machine, dataset, events) for title, each in networks.items()}
    if not task.family.gives_sizes:
        truths = [*map(boxes.boxes, dataset.members)]
        found = {title: [*map(snapped, each, truths)] for title, each in found.items()}
    return list(picture_sections(Gallery(boxes, dataset.members, boxes.class_names, found)))
