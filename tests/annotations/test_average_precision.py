"""Mean average precision, against pycocotools."""

import numpy as np
import pytest

from onert_cli.data.boxes import CROWD, DIFFICULT, PLAIN, Boxes, Detections
from onert_cli.tasks.detection.average_precision import PrecisionTally, picture_regret

SIDES, CLASSES = np.array([320, 240] * 2), 5


def scene(random, most_false, is_coarse):
    """In pixels. Coarse ones tie in score and in overlap. Class 3 is never found, and 4 is never there."""
    step = 10 if is_coarse else 0.01

    def rounded(starts, sizes):
        return np.concatenate([np.rint(starts / step), np.rint(starts / step) + np.ceil(sizes / step)], 1) * step

    def boxes(count):
        return rounded(random.uniform(0, 60, (count, 2)), random.uniform(20, 90, (count, 2)))

    count = random.integers(0, 9)
    truth = Boxes(boxes(count), random.integers(0, 4, count), random.choice([PLAIN] * 5 + [CROWD, DIFFICULT], count))
    near = truth[random.integers(0, count, 2 * count)] if count else truth
    starts, ends = np.split(near.corners + random.normal(0, 4, (len(near), 4)), 2, 1)
    false = random.integers(0, most_false)
    corners = np.concatenate([rounded(starts, np.maximum(ends - starts, 1)), boxes(false)])
    classes = np.concatenate([near.classes, random.choice([0, 0, 0, 1, 2, 4], false)])
    scores = random.random(len(classes)) * np.repeat([1, 0.8], [len(near), false])
    return truth, Detections(corners, classes, scores.round(1 if is_coarse else 9))[classes != 3]


def by_pycocotools(scenes):
    coco, cocoeval = (pytest.importorskip(f"pycocotools.{name}") for name in ("coco", "cocoeval"))

    def entry(image, corners, kind, **more):
        box = [*corners[:2].tolist(), *(corners[2:] - corners[:2]).tolist()]
        return {"image_id": image, "category_id": int(kind), "bbox": box, **more}

    annotations, results = [], []
    for image, (truth, found) in enumerate(scenes):
        for corners, kind, flag in zip(truth.corners, truth.classes, truth.flags, strict=True):
            # An area outside every range is how COCO ignores a single object.
            more = {"id": len(annotations) + 1, "iscrowd": int(flag == CROWD), "area": -1 if flag == DIFFICULT else 1}
            annotations.append(entry(image, corners, kind, **more))
        rows = zip(found.corners, found.classes, found.scores.tolist(), strict=True)
        results += [entry(image, corners, kind, score=score) for corners, kind, score in rows]
    labels = coco.COCO()
    images, categories = ([{"id": index} for index in range(count)] for count in (len(scenes), CLASSES))
    labels.dataset = {"info": {}, "images": images, "categories": categories, "annotations": annotations}
    labels.createIndex()
    judge = cocoeval.COCOeval(labels, labels.loadRes(results), "bbox")
    judge.evaluate()
    judge.accumulate()
    judge.summarize()
    return judge.stats[:2], judge.eval["precision"][:, :, :, 0, -1].mean(1)


def tally_of(scenes, samples):
    tally = PrecisionTally(CLASSES)
    for sample in samples:
        truth, found = scenes[sample]
        tally.add(
            Boxes((truth.corners / SIDES).astype(np.float32), truth.classes, truth.flags, rank=sample),
            Detections((found.corners / SIDES).astype(np.float32), found.classes, found.scores),
        )
    return tally


@pytest.mark.parametrize(("pictures", "most_false"), [(40, 8), (6, 500)])
@pytest.mark.parametrize("is_coarse", [False, True])
@pytest.mark.parametrize("seed", range(2))
def test_it_equals_pycocotools(seed, is_coarse, pictures, most_false):
    random = np.random.default_rng(seed)
    scenes = [scene(random, most_false, is_coarse) for _ in range(pictures)]
    means, table = by_pycocotools(scenes)
    result = tally_of(scenes, range(pictures)).result()
    assert 0 < means[0] < means[1] < 1
    np.testing.assert_allclose([result.map, result.map50], means, atol=1e-9)
    table[table < 0] = np.nan
    np.testing.assert_allclose([result.ap, result.ap50], [table.mean(0), table[0]], atol=1e-9)


def test_the_order_of_the_pictures_does_not_matter_even_with_equal_scores():
    random = np.random.default_rng(0)
    scenes = [scene(random, 8, True) for _ in range(30)]
    shuffled = tally_of(scenes, random.permutation(30).tolist())
    np.testing.assert_array_equal(shuffled.result().ap, tally_of(scenes, range(30)).result().ap)


def test_nothing_to_find_and_nothing_found():
    truth = Boxes(np.array([[0, 0, 0.5, 0.5]]), np.array([0]), np.array([PLAIN]))
    found = Detections(truth.corners, truth.classes, np.array([0.75]))
    tally = PrecisionTally(1)
    tally.add(truth[:0], found)
    assert (tally.result().map, tally.result().map50) == (None, None)
    tally.add(truth, found[:0])
    assert tally.result().map == 0
    pairs = (truth, found), (truth, found[:0]), (truth[:0], found), (truth[:0], found[:0])
    assert [picture_regret(*pair) for pair in pairs] == [0, 1, 0.75, 0]
