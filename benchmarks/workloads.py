"""The models that are timed."""

from dataclasses import dataclass, replace

LEARNING_RATE = 1e-4
# Other tenants of a machine slow it for seconds at a time, so each contestant gets many short epochs.
EPOCHS = 16
ARRAYS, TOKENS, BOXES, JPEGS, CHATS = "arrays", "tokens", "boxes", "jpegs", "chats"
BOX_CLASSES = 3


@dataclass(frozen=True)
class Workload:
    # A file in one of the models' folders, without its suffix if that is .tflite.
    model: str
    batch: int
    # In an epoch.
    steps: int
    # Inputs are random whole numbers below this. Larger ones would saturate an untrained network.
    levels: int = 2
    data: str = ARRAYS
    # Of `fit`, by their names in Python.
    options: tuple[tuple[str, object], ...] = ()
    epochs: int = EPOCHS
    # Where a peer cannot take our very steps, only its first loss is checked, to within this share.
    first_loss_within: float | None = None

    def with_options(self, **options: object) -> "Workload":
        return replace(self, options=(*self.options, *options.items()))


AUTOENCODER = Workload("tiny_ad_autoenc_f32", 32, 192).with_options(loss="mse")
MNIST = Workload("keras_mnist_cnn_f32", 32, 48)
RESNET = Workload("tiny_resnet8_f32", 32, 16, levels=128)
VWW = Workload("tiny_vww_f32", 32, 16)
MOBILENET = Workload("keras_mobilenet_v2_f32", 8, 2)

# The converter folded each normalization's scale into the next weights, which Adam then moves differently.
DISTILBERT = Workload("distilbert_f32", 8, 2, levels=30522, data=TOKENS, epochs=8, first_loss_within=1e-4)
# The peer has the float weights. Both take the same batches, and so the same tokens.
SMOLLM = Workload("smollm2/model.litertlm", 4, 2, data=CHATS, epochs=8, first_loss_within=0.02).with_options(
    shuffle=False
)
# Their peers round neither tensors nor weights.
DETECTORS = tuple(
    Workload(model, 8, 2, levels=256, data=BOXES, first_loss_within=0.05).with_options(augment="none", ranges="keep")
    for model in ("sup_ssd_mobilenet_uint8_meta", "yolov8n_224_int8")
)
PHOTOGRAPHS = (replace(VWW, levels=256), Workload("sup_mobilenet_v1_025_f32_meta", 32, 4, levels=256))

CONVOLUTIONAL = (MNIST, RESNET, VWW, MOBILENET)
MAIN = (AUTOENCODER, *CONVOLUTIONAL)
KERAS = (
    Workload("keras_transformer_f32", 32, 96, levels=200),
    Workload("keras_lstm_f32", 32, 96),
    Workload("keras_unet_f32", 32, 24),
)
