"""`predict` on a detector: the objects in each picture."""

from pathlib import Path
from typing import Any

from onert_cli.api.common import describe_inputs
from onert_cli.api.signatures import enter_without_data
from onert_cli.data.detection_files import DETECTION_SUFFIXES, list_detections, write_detections
from onert_cli.data.drawing import check_drawing_folder, draw_pictures
from onert_cli.data.naming import named, paths_in
from onert_cli.errors import UsageError
from onert_cli.events import Events
from onert_cli.files import check_destination, refuse_overwriting
from onert_cli.formats import read_model
from onert_cli.network.box_loading import BoxLoader
from onert_cli.network.box_names import BoxNamer
from onert_cli.network.detecting import find_objects
from onert_cli.network.evidence import weigh_pixel_scale
from onert_cli.network.machine import open_machine
from onert_cli.network.network import Network
from onert_cli.options import DataOptions, PathLike
from onert_cli.results import BoxesResult


def run_box_prediction(
    model: PathLike, data: Any, options: DataOptions, events: Events, output: PathLike | None, draw: PathLike | None
) -> BoxesResult:
    file = enter_without_data(read_model(model, options.member), options.signature)
    if output is not None:
        refuse_overwriting({"--output": output}, model, paths_in(data, *options.files))
        check_destination(output)
        if Path(output).suffix.lower() not in DETECTION_SUFFIXES:
            raise UsageError(f"--output {output}: boxes are written as a .json or .csv file.")
    loader = BoxLoader(file, options, events)
    problem, dataset, opened = loader.pictures(named(data))
    if draw is not None:
        check_drawing_folder(draw, opened.pictures)
    known = BoxNamer(file, loader.description, options, events).own_names(loader.family.detector)
    names, network = known.names if known else (), Network.build(file, problem)
    with open_machine(options, events) as machine:
        for doubt in weigh_pixel_scale(problem, network, machine, dataset):
            events.warn(doubt.text)
        found = find_objects(loader.family, network, machine, dataset, events)
    detections = list_detections(opened.pictures, found, names, opened.category_ids)
    if draw is not None:
        draw_pictures(draw, opened.pictures, found, names)
    if output is not None:
        events.saving(output)
        write_detections(output, detections)
    return BoxesResult(
        model=str(model),
        output=None if output is None else str(output),
        drawn=None if draw is None else str(draw),
        samples=len(dataset),
        files=[picture.name for picture in opened.pictures],
        detections=detections,
        preprocessing=describe_inputs(problem, dataset),
        warnings=events.warnings,
    )
