"""New heads, the loss and the drawings, judged by LiteRT and MediaPipe."""

from itertools import product

import numpy as np
import pytest
from PIL import Image

import onert_cli
from onert_cli.backends.train.losses import LOSSES, Loss, LossFunction
from onert_cli.errors import DataError, RejectedError
from tests.masks.support import COLOURS, SIDE, blocks, knowing, litert_masks, mean_iou, save_pairs, segmenter
from tests.support.detectors import with_segmenter_metadata
from tests.support.samples import stored
from tests.workflow.support import litert_outputs

PICTURES, MASKS = blocks()
NEW_PICTURES, NEW_MASKS = blocks(seed=1)
SCALE = {"input_std": 255}


@pytest.mark.parametrize(
    ("ending", "dtype"),
    [
        *product(["resize", "window", "transposed", "arg max", "channels first"], ["float32", "int8"]),
        ("flat", "float32"),
    ],
)
def test_a_new_head_starts_well_and_litert_confirms_its_score(ending, dtype, tmp_path):
    model, output = segmenter(ending, dtype=dtype).save(tmp_path / "m.tflite"), tmp_path / "out.tflite"
    masks = MASKS.copy()
    masks[:, 0] = 255
    data = save_pairs(tmp_path, PICTURES, masks)
    result = onert_cli.fit(model, *data, output, classes="auto", lr=0.03, epochs=8, augment="none", **SCALE)
    assert (result["warnings"], result["settings"]["batch_size"]) == ([], 8)
    assert result["before"]["miou"] > 0.7
    judged = mean_iou(litert_masks(output, PICTURES, ending == "channels first"), masks)
    assert result["after"]["miou"] == pytest.approx(judged, abs=0.01 if dtype == "int8" else 1e-6)
    assert mean_iou(litert_masks(output, NEW_PICTURES, ending == "channels first"), NEW_MASKS) > 0.85


@pytest.mark.parametrize("ending", ["window", "transposed"])
def test_an_added_class_leaves_the_old_scores_alone(ending, tmp_path):
    model, output = segmenter(ending, 2).save(tmp_path / "m.tflite"), tmp_path / "out.tflite"
    onert_cli.fit(model, PICTURES / 255, MASKS, output, add_classes=1, epochs=0)
    old, new = (litert_outputs(path, PICTURES / np.float32(255)).reshape(MASKS.size, -1) for path in (model, output))
    np.testing.assert_allclose(new[:, :2], old, atol=1e-5)
    assert np.mean((new.argmax(1) == 2) == (MASKS.ravel() == 2)) > 0.8


def test_retain_keeps_a_class_that_the_masks_lack(tmp_path):
    model, (pictures, masks) = knowing().save(tmp_path / "m.tflite"), blocks(classes=2)
    result = onert_cli.fit(model, pictures, masks, retain=PICTURES, lr=0.01, epochs=5)
    assert result["answers_kept"] == onert_cli.evaluate(result["output"], PICTURES, MASKS)["accuracy"] > 0.99


def test_a_rare_class_does_not_vanish(tmp_path):
    """Its colour is the background's too, on one and a half times as many pixels."""
    masks, pictures = np.zeros_like(MASKS), COLOURS[np.zeros_like(MASKS)]
    pictures[:, 8:10, 8:10] = COLOURS[1]
    masks[:5, 8:10, 8:10] = 1
    model = segmenter(classes=2).save(tmp_path / "m.tflite")

    def recall(**options):
        result = onert_cli.fit(model, pictures / 255, masks, lr=0.1, epochs=80, keep="last", **options)
        return result["after"]["per_class"][1]["recall"], any("collapsed" in text for text in result["warnings"])

    assert (recall(), recall(class_weights="1,1")) == ((1, False), (0, True))


def test_indices_train_as_their_one_hot_rows_do(tmp_path):
    model = segmenter(classes=3).save(tmp_path / "m.tflite")
    for name, labels in (("indices", MASKS), ("rows", np.eye(3)[MASKS])):
        onert_cli.fit(model, PICTURES / 255, labels, tmp_path / name, optimizer="adam", epochs=2, batch_size=5)
    assert (tmp_path / "indices").read_bytes() == (tmp_path / "rows").read_bytes() != model.read_bytes()


@pytest.mark.parametrize("name", LOSSES)
def test_the_gradient_of_a_loss_with_gaps(name):
    random, layout = np.random.default_rng(0), (2, 3, 4, 2)
    logits, expected = random.normal(size=layout), random.dirichlet(np.ones(4), (2, 3, 2)).swapaxes(2, 3)
    expected[0, 1] = np.nan
    function, slope = LossFunction(Loss(LOSSES[name], layout, has_gaps=True), "float64"), np.empty(layout)

    def total(values, slope=None):
        function._evaluate(values, expected, losses := np.empty(2), slope)
        return losses.sum()

    total(logits, slope)
    steps = np.eye(logits.size).reshape(-1, *layout) * 1e-6
    differences = [(total(logits + step) - total(logits - step)) / 2e-6 for step in steps]
    np.testing.assert_allclose(slope.ravel() / 6, differences, atol=1e-8)
    assert not slope[0, 1].any()


def test_ignored_pixels_teach_nothing(tmp_path):
    model, masks, other = knowing().save(tmp_path / "m.tflite"), (MASKS + 1) % 3, PICTURES.copy()
    masks[:, 4:], other[:, 4:] = 255, 77
    for name, pictures in (("a", PICTURES), ("b", other)):
        onert_cli.fit(model, pictures, masks, tmp_path / name, optimizer="sgd", lr=1e-5, epochs=1, keep="last")
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    assert any((stored(tmp_path / "a")[name] != values).any() for name, values in stored(model).items())


def test_validation_masks_with_no_pixel_that_counts_are_refused(tmp_path):
    masks = MASKS.copy()
    masks[1:] = 255
    with pytest.raises(DataError, match="Every pixel of the validation masks is ignored"):
        onert_cli.fit(knowing().save(tmp_path / "m.tflite"), PICTURES, masks, val_split=0.1, epochs=1)


def test_masks_follow_the_augmentation(tmp_path):
    model, data = knowing().save(tmp_path / "m.tflite"), save_pairs(tmp_path, PICTURES, MASKS)
    result = onert_cli.fit(model, *data, lr=1e-6, epochs=3, keep="last")
    assert "flip" in result["settings"]["augment"]
    assert [epoch["accuracy"] for epoch in result["history"]] == [1, 1, 1]
    assert len({epoch["loss"] for epoch in result["history"]}) == 3


def test_gates_by_class(tmp_path):
    masks = np.where(MASKS == 2, 1, MASKS)
    with pytest.raises(RejectedError) as caught:
        onert_cli.evaluate(knowing().save(tmp_path / "m.tflite"), PICTURES, masks, require=["iou[0]>0.9", "iou>0.9"])
    share = (MASKS == 1).sum() / (MASKS > 0).sum()
    assert [gate["value"] for gate in caught.value.result["gates"]] == pytest.approx([1, share])


def test_draw_tints_each_class_but_the_first_on_the_whole_picture(tmp_path):
    pictures, masks = (each[:2].repeat(2, 1).repeat(3, 2) for each in (COLOURS[MASKS], MASKS))
    images, _ = save_pairs(tmp_path, pictures, masks)
    result = onert_cli.predict(knowing().save(tmp_path / "m.tflite"), images, draw=tmp_path / "drawn")
    drawn = np.stack([Image.open(tmp_path / "drawn" / name) for name in result["files"]])
    assert ((drawn != pictures).any(3) == (masks > 0)).all()
    assert len(np.unique(drawn.reshape(-1, 3), axis=0)) == 3


def test_mediapipe_gives_the_new_names_and_our_masks(tmp_path):
    mediapipe = pytest.importorskip("mediapipe")
    model, output = tmp_path / "m.tflite", tmp_path / "out.tflite"
    model.write_bytes(with_segmenter_metadata(segmenter(), ["v", "w", "x", "y", "z"]))
    (tmp_path / "classes.txt").write_text("wall\nbrick\nmoss\n")
    data = save_pairs(tmp_path, PICTURES, MASKS)
    result = onert_cli.fit(model, *data, output, classes=3, lr=0.03, epochs=5)
    vision = mediapipe.tasks.vision
    options = vision.ImageSegmenterOptions(mediapipe.tasks.BaseOptions(str(output)), output_category_mask=True)
    with vision.ImageSegmenter.create_from_options(options) as client:
        images = (mediapipe.Image(mediapipe.ImageFormat.SRGB, picture) for picture in PICTURES)
        found = [client.segment(image).category_mask.numpy_view().reshape(SIDE, SIDE).copy() for image in images]
        assert client.labels == ["wall", "brick", "moss"]
    assert mean_iou(np.stack(found), MASKS) == pytest.approx(result["after"]["miou"], abs=0.02)
