"""The scoreboard's rows."""

from dataclasses import dataclass
from itertools import product

from benchmarks.quality import boxes, clients, denoising, feeds, masks
from benchmarks.quality import datasets as sets
from benchmarks.quality.samples import Data


@dataclass(frozen=True)
class Route:
    """How the training part reaches `fit`, and what runs the written file."""

    feed: feeds.Feed
    client: clients.Client
    # What says how to read the feed's files, to `fit` and to `evaluate`. With None, `evaluate` is not run.
    reading_flags: str | None = None


@dataclass(frozen=True)
class Grid:
    rates: tuple[float, ...]
    epochs: tuple[int, ...]
    flags: str = ""

    def cells(self) -> list[list[str]]:
        pairs = product(self.rates, self.epochs)
        return [[*self.flags.split(), "--lr", f"{rate:g}", "--epochs", str(epochs)] for rate, epochs in pairs]


@dataclass(frozen=True)
class Job:
    name: str
    # For `locate`, without `.tflite`.
    model: str
    data: Data
    route: Route
    grid: Grid
    flags: str = ""
    target: float | None = None
    # Of a fit on the same samples, whose result is then this job's model.
    first_flags: str | None = None


ARRAYS = Route(feeds.arrays, clients.litert)
UNLABELLED = Route(feeds.unlabelled_arrays, clients.litert)
PIXELS = Route(feeds.class_folders, clients.litert_pictures)
PHOTOS = Route(feeds.class_folders, clients.mediapipe_pictures)
SOUNDS = Route(feeds.class_folders, clients.mediapipe_sounds, "")
WAKING = Route(feeds.class_folders, clients.micro_wake_word)
SENTENCES = Route(feeds.sentence_table, clients.mediapipe_sentences, "--label-column label")
SERIES = Route(feeds.long_table, clients.litert, "--label-column label --window-step 1")
OBJECTS = Route(boxes.coco_files, boxes.mediapipe_boxes)
ANCHORED = Route(boxes.coco_files, boxes.litert_corner_offsets)
YOLOV5, YOLOV8 = (Route(boxes.coco_files, client) for client in (boxes.litert_yolov5, boxes.litert_yolov8))
MASKS = Route(masks.folders, masks.litert_masks)
STREAMS = Route(denoising.ideal_masks, denoising.litert_masked)

# By the cost of an epoch: milliseconds, about a second, seconds, more, and a transformer's minutes.
WIDE = Grid((3e-4, 1e-3, 3e-3, 1e-2, 3e-2, 1e-1), (5, 20, 80))
MEDIUM = Grid((1e-3, 3e-3, 1e-2, 3e-2), (5, 20))
NARROW = Grid((1e-3, 3e-3, 1e-2), (5, 15))
LONG_EPOCHS = Grid((1e-3, 3e-3, 1e-2), (3, 10))
HEAD = Grid((3e-3, 3e-2), (30,), "--train-last 1")
DETECTOR = Grid((3e-3, 1e-2), (15,))

PUBLIC, EXPORTED, MODELS = "corpus/public/", "corpus/exported/", "tasks/models/"
SSD, SSD_FLAGS = PUBLIC + "sup_ssd_mobilenet_uint8_meta", "--classes 3 --max-detections 100"
MOBILENET, RESNET = PUBLIC + "sup_mobilenet_v1_025_f32_meta", PUBLIC + "tiny_resnet8_f32"
WAKE_FLAGS = f"--positive {sets.WAKE_WORD}"
MASK_FLAGS = "--classes 3 --input-mean 127.5 --input-std 127.5"

JOBS = [
    Job("signs-f32", MOBILENET, sets.SIGNS, PHOTOS, NARROW, "--classes 10", 95.5),
    Job("signs-coral", PUBLIC + "coral_mobilenet_v1_025_uint8", sets.SIGNS, PIXELS, MEDIUM, "--classes 10", 93),
    Job("signs-automl", MODELS + "automl_labeler_uint8", sets.SIGNS, PHOTOS, NARROW, "--classes 10", 93),
    Job("signs-vww", PUBLIC + "tiny_vww_int8", sets.SIGNS, PIXELS, MEDIUM, "--classes 10", 85),
    Job("digits-yamnet", PUBLIC + "sup_yamnet_meta", sets.SPOKEN_DIGITS, SOUNDS, LONG_EPOCHS, "--classes 10", 93),
    Job("wake-found", MODELS + "mww_alexa_v2", sets.WAKE_FOUND, WAKING, NARROW, WAKE_FLAGS, 92),
    Job("wake-false", MODELS + "mww_alexa_v2", sets.WAKE_FALSE, WAKING, NARROW, WAKE_FLAGS, 2),
    Job("intents-regex", PUBLIC + "sup_text_regex_meta", sets.INTENTS, SENTENCES, WIDE, "--classes 6", 93),
    Job("intents-minilm", MODELS + "minilm_dynrange_meta", sets.INTENTS, SENTENCES, HEAD, "--classes 6", 97.5),
    Job("intents-77-minilm", MODELS + "minilm_dynrange_meta", sets.ALL_INTENTS, SENTENCES, HEAD, "--classes 77"),
    Job("weather-int8", MODELS + "forecaster_int8", sets.WEATHER, SERIES, WIDE, target=2.5),
    Job("weather-f32", MODELS + "forecaster_f32", sets.WEATHER, SERIES, WIDE),
    Job("sirens-int8", MODELS + "tflm_dtln_int8", denoising.SIRENS, STREAMS, MEDIUM),
    Job("sirens-dynrange", PUBLIC + "dtln_1_dynrange", denoising.SIRENS, STREAMS, MEDIUM, "--state input_3=Identity_1"),
    Job("cells-ssd", SSD, boxes.CELLS, OBJECTS, DETECTOR, SSD_FLAGS, 85),
    Job("cells-ssd-map", SSD, boxes.CELLS_AT_ALL_OVERLAPS, OBJECTS, DETECTOR, SSD_FLAGS, 52),
    Job("cells-fpnlite", MODELS + "st_ssd_fpnlite_int8", boxes.CELLS, ANCHORED, DETECTOR, "--classes 3", 80),
    Job("cells-yolov8", MODELS + "yolov8n_224_int8", boxes.CELLS, YOLOV8, DETECTOR, "--classes 3", 80),
    Job("cells-yolov5", MODELS + "yolov5n_int8", boxes.CELLS, YOLOV5, DETECTOR, "--classes 3"),
    Job("masks", MODELS + "st_deeplabv3_int8", masks.WHITE_CELLS, MASKS, DETECTOR, MASK_FLAGS, 85),
    Job("cifar-f32", RESNET, sets.CIFAR, ARRAYS, LONG_EPOCHS, target=82.5),
    Job("cifar-int8", PUBLIC + "tiny_resnet8_int8", sets.CIFAR, ARRAYS, LONG_EPOCHS, target=82),
    Job("cifar-to-int8", RESNET, sets.CIFAR, ARRAYS, LONG_EPOCHS, "--quantize int8", 81),
    Job("cifar-to-int8-unlabelled", RESNET, sets.CIFAR, UNLABELLED, LONG_EPOCHS, "--quantize int8", 75.7),
    Job("cifar-to-int4", RESNET, sets.CIFAR, ARRAYS, LONG_EPOCHS, "--quantize int4", 77),
    Job("signs-to-int8", MOBILENET, sets.SIGNS, PHOTOS, NARROW, "--quantize int8", first_flags="--classes 10"),
    Job("kws-int8", PUBLIC + "tiny_kws_dscnn_int8", sets.KEYWORDS, ARRAYS, MEDIUM),
    Job("kws-dynrange", PUBLIC + "tiny_kws_dscnn_dynrange", sets.KEYWORDS, ARRAYS, MEDIUM),
    Job("gestures-same", PUBLIC + "hand_keypoint", sets.GESTURES, ARRAYS, WIDE),
    Job("gestures-new", PUBLIC + "hand_keypoint", sets.NEW_GESTURE, ARRAYS, WIDE, "--add-classes 1"),
    Job("autoencoder-f32", PUBLIC + "tiny_ad_autoenc_f32", sets.TOY_CAR, ARRAYS, WIDE),
    Job("autoencoder-int8", PUBLIC + "tiny_ad_autoenc_int8", sets.TOY_CAR, ARRAYS, WIDE),
    Job("mnist-cnn", PUBLIC + "aeq_conv_fc_mnist_f32", sets.MNIST, ARRAYS, WIDE),
    Job("mnist-lstm", PUBLIC + "tflm_mnist_lstm_f32", sets.MNIST, ARRAYS, WIDE),
    Job("tilted-cnn", PUBLIC + "aeq_conv_fc_mnist_f32", sets.TILTED_MNIST, ARRAYS, WIDE),
    Job("tilted-lstm-int8", PUBLIC + "tflm_mnist_lstm_int8", sets.TILTED_MNIST, ARRAYS, WIDE),
    Job("sample-f32", "sample_models/digits", sets.SENSOR_DIGITS, ARRAYS, WIDE),
    Job("sample-int8", "sample_models/digits_int8", sets.SENSOR_DIGITS, ARRAYS, WIDE),
    Job("untrained-cnn", EXPORTED + "keras_mnist_cnn_f32", sets.MNIST, ARRAYS, WIDE),
    Job("untrained-lstm", EXPORTED + "keras_lstm_f32", sets.WEATHER_QUARTILES, ARRAYS, MEDIUM),
    Job("untrained-transformer", EXPORTED + "keras_transformer_f32", sets.INTENT_WORDS, ARRAYS, MEDIUM),
    Job("sine", PUBLIC + "tflm_hello_world_f32", sets.SHIFTED_SINE, ARRAYS, WIDE),
    Job("animals-coral", PUBLIC + "coral_mobilenet_v1_025_uint8", sets.CIFAR_ANIMALS, PIXELS, MEDIUM, "--classes 5"),
]
BY_NAME = {job.name: job for job in JOBS}

# Trained models that keep their classes, and so have something to lose.
SMALL_DATA_JOBS = ("cifar-f32", "cifar-int8", "kws-int8", "gestures-same", "mnist-lstm", "sample-int8")
SMALL_DATA_SIZES = (10, 30, 64, 100, 200)
