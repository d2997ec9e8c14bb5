"""The files that `fit` writes: whatever could stop one is found before training."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

from onert_cli.api.splits import Division
from onert_cli.compiler.footprint import check_writing_fits
from onert_cli.data.naming import paths_in
from onert_cli.errors import UsageError
from onert_cli.events import Events
from onert_cli.files import atomic_file, check_destination, is_stream, refuse_overwriting
from onert_cli.formats import ModelFile, check_output, check_writable, output_format, save_model
from onert_cli.formats.bundle import Bundle
from onert_cli.formats.c_array import headers_beside, states
from onert_cli.formats.label_files import LabelFile, model_path, own_label_path
from onert_cli.formats.language_bundles import EMBEDDER, LanguageBundle
from onert_cli.formats.manifest import Manifest, refuse_replacing_manifests
from onert_cli.formats.output import output_container, source_to_keep
from onert_cli.onert.settings import circle_plus_metadata, circle_plus_warnings
from onert_cli.options import FitOptions, PathLike
from onert_cli.rewrite.class_names import bundled_label_files, label_files_beside, renamed_attachments
from onert_cli.rewrite.manifest import manifest_beside
from onert_cli.tasks.detection.task import Detection
from onert_cli.training.job import Job
from onert_cli.training.run import Settled, Trained
from onert_cli.training.settings import Settings


def check_destinations(file: ModelFile, model: PathLike, output: PathLike, division: Division) -> None:
    options = division.options
    extras = _extras(options)
    refuse_overwriting(extras, model)
    refuse_replacing_manifests(extras)
    read = [*division.paths, *paths_in(options.teacher, *options.files)]
    refuse_overwriting({"--output": output, **extras}, None, read)
    check_output(file, output)
    for path in extras.values():
        check_destination(path)
    if options.checkpoint is not None and is_stream(options.checkpoint):
        raise UsageError(f"--checkpoint {options.checkpoint} is a device or a pipe. Name a file.")
    if options.circle_plus and file.model.entry:
        raise UsageError(f"--circle-plus describes only subgraph 0, which is not signature '{file.model.signature}'.")
    if options.circle_plus and output_format(file, output) != "circle":
        raise UsageError("--circle-plus needs a circle file to write. Name one with -o NAME.circle.")


def _extras(options: FitOptions) -> dict[str, PathLike]:
    given = {"--report": options.report, "--checkpoint": options.checkpoint}
    return {flag: path for flag, path in given.items() if path is not None}


def check_result_can_be_stored(job: Job, settings: Settings, options: FitOptions, events: Events) -> None:
    origins = [weight.origin for weight in job.written_weights]
    if settings.epochs != 0 or options.circle_plus:
        check_writable(job.file, [*filter(None, origins), *job.followers.tensors], options.circle_plus)
    check_writing_fits(job.network.graph, len(job.file.content), [weight.operand for weight in job.written_weights])
    renamed_attachments(job.file, job.problem.tasks)
    if options.circle_plus:
        circle_plus_metadata(job, Trained(Settled(settings, job.weights), {}, {}))
        for warning in circle_plus_warnings(settings):
            events.warn(warning)


def plan_files_beside(job: Job, output: PathLike, division: Division, events: Events) -> Sequence[LabelFile | Manifest]:
    """A wake word's manifest, or else the names that the model has no place for."""
    tasks, options = job.problem.tasks, division.options
    if manifest := manifest_beside(job.original, tasks[0], output, job.changes_word, options, events):
        return [manifest]
    files = label_files_beside(job.original, job.file, tasks, output, bool(job.new_head))
    for file in files:
        refuse_overwriting({**_extras(options), "The output's label file": file.path}, None, division.paths)
    return files


def explain_leftovers(
    job: Job, written: ModelFile, output: PathLike, beside: Sequence[LabelFile | Manifest]
) -> Iterator[str]:
    """What was true of the old model, is not ours to change, and stays in or beside its container."""
    kept, container = source_to_keep(job.original, output), output_container(job.original, output)
    if kept is not None and kept.length != len(written.content):
        origin = Path(job.original.name if job.original.c_array else output)
        sources = {each: each.read_bytes() for each in headers_beside(origin) if each not in (origin, Path(output))}
        sources[Path(output)] = b"" if kept.has_twin else kept.holding(b"")
        for path in (path for path, source in sources.items() if states(source, kept.length)):
            yield f"The array now has {len(written.content)} bytes, but {path} says {kept.length}. Change it there."
    bundle = job.original.package
    if isinstance(bundle, LanguageBundle) and container is None and EMBEDDER in bundle.names():
        yield f"{output} has only the decoder, and cannot run without the embedder that stays in {bundle.path}."
    if job.new_head and kept is not None and kept.lists_names:
        yield f"{output} keeps its list of names. If those are the old classes, change them there."
    if job.new_head and isinstance(container, Bundle) and (others := container.companions()):
        yield f"{output} keeps {others[0]} as it was, which may be for the old classes."
    for path in _stale_label_files(job, output):
        if all(path != file.path for file in beside):
            yield f"{path} was there before, and would give its names to the classes of {output}. Delete it if wrong."


def _stale_label_files(job: Job, output: PathLike) -> Iterator[Path]:
    """Those under the output's own name that an earlier model left. They may be the user's, so they stay."""
    for task in job.problem.tasks:
        position = 0 if isinstance(task, Detection) else task.port.position
        if position is None or not (task.class_count and task.takes_names) or task.has_names:
            continue
        path = own_label_path(output, position)
        if path.is_file() and path != own_label_path(model_path(job.original), position):
            yield path


def save_result(
    job: Job, written: ModelFile, output: PathLike, beside: Sequence[LabelFile | Manifest], events: Events
) -> None:
    """The files `beside` it take their names only once the model is in place."""
    events.saving(output)
    with ExitStack() as pending:
        for file in beside:
            stream = pending.enter_context(atomic_file(file.path))
            stream.write(file.encode())
            stream.flush()
        save_model(job.original, written, output, bundled_label_files(job.original, job.problem.tasks, output))
