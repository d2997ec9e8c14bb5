"""Models with the metadata of sounds and sentences, written with MediaPipe's own bindings."""

import flatbuffers
import numpy as np
from mediapipe import tasks as mediapipe
from mediapipe.tasks.metadata import metadata_schema_py_generated as schema

from tests.support.model_files import add_metadata, zipped


def _made(kind, **fields):
    table = getattr(schema, kind + "T")()
    vars(table).update(fields)
    return table


def _save(model, path, inputs, shared_units=None, files=None):
    outputs = [_made("TensorMetadata", name="scores")]
    subgraph = _made(
        "SubGraphMetadata", inputTensorMetadata=inputs, outputTensorMetadata=outputs, inputProcessUnits=shared_units
    )
    builder = flatbuffers.Builder(0)
    builder.Finish(_made("ModelMetadata", subgraphMetadata=[subgraph]).Pack(builder), b"M001")
    add_metadata(model, "TFLITE_METADATA", bytes(builder.Output()))
    path.write_bytes(zipped(files, model.to_bytes()) if files else model.to_bytes())
    return path


def save_with_rate(model, path, rate=16000, channels=1):
    audio = _made("AudioProperties", sampleRate=rate, channels=channels)
    content = _made("Content", contentPropertiesType=schema.ContentProperties.AudioProperties, contentProperties=audio)
    return _save(model, path, [_made("TensorMetadata", name="audio", content=content)])


def save_with_tokenizer(model, path, kind, content, roles=("ids", "mask", "segment_ids")):
    """`kind` is Regex, Bert or SentencePiece."""
    listed = [_made("AssociatedFile", name="vocabulary", type=schema.AssociatedFileType.VOCABULARY)]
    fields = {"sentencePieceModel": listed} if kind == "SentencePiece" else {"vocabFile": listed}
    options = _made(
        f"{kind}TokenizerOptions", **fields, **({"delimRegexPattern": r"[^\w\']+"} if kind == "Regex" else {})
    )
    units = [
        _made("ProcessUnit", optionsType=getattr(schema.ProcessUnitOptions, f"{kind}TokenizerOptions"), options=options)
    ]
    if kind == "Regex":
        return _save(
            model, path, [_made("TensorMetadata", name="text", processUnits=units)], files={"vocabulary": content}
        )
    return _save(model, path, [_made("TensorMetadata", name=role) for role in roles], units, {"vocabulary": content})


def all_scores(result):
    """Of one of MediaPipe's classification results, in the output's order."""
    return [each.score for each in sorted(result.classifications[0].categories, key=lambda each: each.index)]


def heard_in_mediapipe(model, sound, rate):
    clip = mediapipe.components.containers.AudioData.create_from_array(sound.astype(np.float32), rate)
    options = mediapipe.audio.AudioClassifierOptions(mediapipe.BaseOptions(str(model)), score_threshold=-9)
    with mediapipe.audio.AudioClassifier.create_from_options(options) as classifier:
        return np.array([all_scores(window) for window in classifier.classify(clip)])
