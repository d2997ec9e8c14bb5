"""`predict --draw` on a segmenter: each picture under its mask."""

from dataclasses import replace
from typing import Any

from onert_cli.api.common import describe_inputs
from onert_cli.api.signatures import enter_without_data
from onert_cli.data.drawing import check_drawing_folder, draw_mask
from onert_cli.data.naming import as_labelled, named, output_ports
from onert_cli.data.readers.annotations.picture import measure
from onert_cli.data.readers.pictures import PictureSource
from onert_cli.data.shapes import show, squeeze
from onert_cli.data.source import original
from onert_cli.errors import UsageError
from onert_cli.events import Events
from onert_cli.formats import read_model
from onert_cli.network.evidence import weigh_pixel_scale
from onert_cli.network.loading import Loader
from onert_cli.network.machine import open_machine
from onert_cli.network.mask_loading import as_map
from onert_cli.network.network import Network
from onert_cli.options import DataOptions, PathLike
from onert_cli.results import PredictResult
from onert_cli.tasks.dense import BINARY
from onert_cli.tasks.outputs import describe_output
from onert_cli.tasks.segmentation import Segmentation


def run_mask_drawing(model: PathLike, data: Any, options: DataOptions, events: Events, draw: PathLike) -> PredictResult:
    file = enter_without_data(read_model(model, options.member), options.signature)
    ports = [as_labelled(file.model, port) for port in output_ports(file.model)[:1]]
    problem, dataset = Loader(file, options, events).unlabelled(named(data), ports)
    network, source = Network.build(file, problem), original(dataset.feeds[0].source)
    output = as_map(describe_output(ports[0], network.graph, network.graph.outputs[0], problem.inputs), problem.inputs)
    if len(size := squeeze(output.layout.positions)) != 2:
        raise UsageError(
            f"--draw needs a detector or a segmenter. {file.name} is of no family of detectors that `inspect` knows, "
            f"and '{output.port.name}', of shape {show(output.shape)}, has no height and width."
        )
    if not isinstance(source, PictureSource):
        raise UsageError(f"--draw needs picture files, and {source.name} has none.")
    pictures = [measure(source.path(index), source.locate(index)) for index in range(len(source))]
    pictures = [replace(each, placement=source.placement(each.height, each.width)) for each in pictures]
    check_drawing_folder(draw, pictures)
    task, done = Segmentation(output, BINARY), 0
    with open_machine(options, events) as machine:
        for doubt in weigh_pixel_scale(problem, network, machine, dataset):
            events.warn(doubt.text)
        for (scores,) in network.compute(machine, dataset, network.graph.outputs):
            for classes in task.answer(scores.reshape(-1, *output.layout.folded)):
                draw_mask(draw, pictures[done], classes.reshape(size))
                done += 1
            events.progress("Drawing", done, len(dataset))
    return PredictResult(
        model=str(model),
        output=None,
        drawn=str(draw),
        samples=done,
        shapes={},
        files=[picture.name for picture in pictures],
        preprocessing=describe_inputs(problem, dataset),
        warnings=events.warnings,
    )
