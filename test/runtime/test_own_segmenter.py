"""A user's label maps and ONNX models, forecast by the shipped motion forecaster."""

import numpy as np
import pytest
import torch

from f2mf_ros.classes import CAMVID, CITYSCAPES, named_classes
from f2mf_ros.datasets.labelled import find_labelled
from f2mf_ros.errors import F2MFError
from f2mf_ros.frame import NS_PER_S
from f2mf_ros.ops.confusion import Confusion
from f2mf_ros.runtime import Engine, Pipeline, Preprocessing
from f2mf_ros.runtime.observation import Observation
from support.drives import MS, street, street_frames

SIZE = (180, 320)
FRAMES = street_frames(12, SIZE)
TRUTH = [street(SIZE).render(i / 10).labels for i in range(12)]
# 255 classes, among which the street's have ids in no order.
IDS = np.random.default_rng(0).permutation(255).astype(np.uint8)[: len(CAMVID)]
NAMES = [CAMVID.names[list(IDS).index(i)] if i in IDS else f"class {i}" for i in range(255)]


@pytest.fixture(scope="module")
def engine():
    return Engine(device="cpu", segmenter="external", classes=NAMES)


@pytest.fixture
def external(engine):
    return Pipeline((0.2, 0.5), engine=engine)


def miou(truth, labels):
    return Confusion(255).add(IDS[truth], labels).miou()


def test_labels_of_255_classes_are_forecast_better_than_by_copying(external):
    results = [external.step(f.rgb, f.stamp_ns, IDS[labels]) for f, labels in zip(FRAMES, TRUTH, strict=True)]
    result = results[6]
    assert not external.engine.demoted
    assert np.array_equal(result.labels, IDS[TRUTH[6]])
    assert result.confidence.min() == 255
    for forecast, future in zip(result.forecasts, (TRUTH[8], TRUTH[11]), strict=True):
        assert miou(future, forecast.labels) > miou(future, result.labels) + 5
        right = forecast.labels == IDS[future]
        assert forecast.confidence.mean() / 255 == pytest.approx(right.mean(), abs=0.06)
        assert forecast.confidence[right].mean() > forecast.confidence[~right].mean() + 50
        assert forecast.probability("road").mean() == pytest.approx((future == 3).mean(), abs=0.02)
        assert forecast.probability(*CAMVID.names).min() > 0.999
        assert forecast.flow.shape == (*SIZE, 2)
    assert {o.class_name for o in result.objects} & {"car", "pedestrian"}
    assert external.scores[0.2].forecast > external.scores[0.2].copy


def test_small_late_and_slow_labels_are_moved_to_each_frame(external):
    """They are made for every third frame, which the pipeline skips once, and they come two frames later."""
    ours, stale = [], []
    for i, frame in enumerate(FRAMES):
        if i % 3 == 2:
            external.add_labels(IDS[TRUTH[i - 2]][::2, ::2], FRAMES[i - 2].stamp_ns + 200)
        if i == 6:
            external.skip(frame.stamp_ns)
            continue
        result = external.step(frame.rgb, frame.stamp_ns)
        assert (result.fault is None) == (i >= 2)
        if i >= 8:
            assert result.forecasts
            ours.append(miou(TRUTH[i], result.labels))
            stale.append(miou(TRUTH[i], IDS[TRUTH[(i - 2) // 3 * 3]]))
    assert np.mean(ours) > np.mean(stale) + 2


def test_labels_that_never_come_never_match_or_stop_are_a_fault_with_the_cause(external):
    frames = street_frames(18, SIZE)
    assert "no labels have come" in external.step(frames[0].rgb, frames[0].stamp_ns).fault
    external.add_labels(IDS[TRUTH[1]], frames[1].stamp_ns + 30 * MS)
    result = external.step(frames[2].rgb, frames[2].stamp_ns)
    assert (result.fault.kind, result.forecasts, result.labels.min()) == ("labels", [], 255)
    assert "0.070 s before this frame" in result.fault
    external.add_labels(IDS[TRUTH[3]], frames[3].stamp_ns)
    faults = [external.observe(frame).fault is not None for frame in frames[3:]]
    assert faults == [False] * 13 + [True] * 2


def test_labels_from_before_a_change_of_camera_are_not_used(external):
    external.step(FRAMES[0].rgb, FRAMES[0].stamp_ns, IDS[TRUTH[0]])
    assert external.step(FRAMES[1].rgb, FRAMES[1].stamp_ns, frame_id="rear").fault.kind == "labels"


def test_the_crop_applies_to_labels_of_another_size_and_the_caller_can_reuse_its_array(engine):
    mine = IDS[TRUTH[0]].repeat(2, 0).repeat(2, 1).astype(np.int64)
    result = Pipeline(engine=engine, crop=(0.25, 0, 1, 0.5)).step(FRAMES[0].rgb, 0, mine)
    mine[:] = 0
    assert np.array_equal(result.labels[:90, 80:], IDS[TRUTH[0]][:90, 80:])
    assert result.labels[90:].min() == 255


def test_labels_cross_to_a_forecaster_in_another_process(engine, external):
    forecaster = Pipeline(external.horizons, engine=engine)
    for i, frame in enumerate(FRAMES[:6]):
        seen = external.observe(frame, None if i % 2 else IDS[TRUTH[i]])
        header = seen.stamp_ns, seen.frame_id, seen.size, seen.crop, seen.segmenter
        sent = Observation.from_tensors(*header, seen.to_tensors(), engine.device)
        here, there = external.predict(seen), forecaster.predict(sent)
    assert np.array_equal(here.forecasts[1].labels, there.forecasts[1].labels)


def test_camvid_s_human_labels_under_shuffled_ids(data, engine):
    drive, table = find_labelled(data / "camvid/val"), np.full(256, 255, np.uint8)
    table[: len(IDS)] = IDS
    frames = [(rgb, table[labels]) for rgb, labels in map(drive.__getitem__, range(len(drive)))]
    pipeline, scores = Pipeline((3 / 15, 8 / 15), engine=engine), {3: Confusion(255), 8: Confusion(255)}
    for i, (rgb, labels) in enumerate(frames[:93]):
        result = pipeline.step(rgb, round(i * NS_PER_S / 15), labels)
        if i >= 9:
            for (ahead, score), forecast in zip(scores.items(), result.forecasts, strict=True):
                score.add(frames[i + ahead][1], forecast.labels)
    assert scores[3].miou() > 78.1  # Half a point under what docs/own-segmenter.md reports.
    assert scores[8].miou() > 61.8


@pytest.mark.parametrize(
    ("labels", "words"),
    [
        (np.full((4, 4), 7, np.uint8), "id 7, but 2 classes"),
        (np.full((4, 4), -1), "id -1"),
        (np.full((4, 4), 256), "id 256"),
        (np.zeros((4, 4, 3), np.uint8), "HxW uint8"),
        (np.zeros((4, 4), np.float32), "HxW uint8"),
        (np.zeros((0, 4), np.uint8), "4x0"),
    ],
)
def test_bad_labels_are_named(labels, words):
    with pytest.raises(F2MFError, match=words):
        Pipeline(segmenter="external", classes=["road", "person"], fast=False).step(FRAMES[0].rgb, 0, labels)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"segmenter": "external"}, "needs `classes`"),
        ({"segmenter": "external", "classes": "road"}, "list of names"),
        ({"segmenter": "external", "classes": ["a", "a"]}, "named twice"),
        ({"segmenter": "external", "classes": [*NAMES, "one more"]}, "1 to 255"),
        ({"segmenter": "external", "classes": ["a"], "road_classes": ["b"]}, "no class 'b'"),
        ({"segmenter": "external", "classes": ["a"], "weights": "rn18"}, "segmenter of their own"),
        ({"segmenter": "external", "classes": ["a"], "preprocessing": Preprocessing(bgr=True)}, "ONNX file"),
        ({"segmenter": "nowhere.onnx", "classes": ["a"]}, "nowhere.onnx is not a file"),
        ({"segmenter": __file__, "classes": ["a"]}, "cannot load"),
        ({"classes": ["road"]}, "give `segmenter` or `labels`"),
    ],
)
def test_bad_settings_are_named(arguments, words):
    with pytest.raises(F2MFError, match=words):
        Pipeline(**arguments)


def test_labels_are_refused_by_a_pipeline_that_would_ignore_them(pipeline):
    with pytest.raises(F2MFError, match='segmenter="external"'):
        pipeline.step(FRAMES[0].rgb, 0, TRUTH[0])


def test_roles_and_colours_come_from_the_names_unless_they_are_given():
    for known in (CAMVID, CITYSCAPES):
        assert named_classes(known.names).moving == known.moving
    assert [CITYSCAPES.names[i] for i in CITYSCAPES.road] == ["road", "sidewalk", "terrain"]
    names = ["Drivable_Area", "road sign", "ParkedCars", "ego vehicle", "side-walk", "Person", "Fahrbahn", "Kuh"]
    guessed, given = named_classes(names), named_classes(names, road=["Fahrbahn"], moving=["Kuh"])
    assert (guessed.road, guessed.moving, guessed.people) == ((0, 4), (2, 5), (5,))
    assert (given.road, given.moving) == ((6,), (7,))
    assert len(set(named_classes(NAMES).colors)) == 255


def export(path, function, shape=(1, 3, 64, 96), free=False):
    model = type("Model", (torch.nn.Module,), {"forward": lambda self, image: function(image)})()
    axes = {"image": {2: "height", 3: "width"}} if free else None
    exporter = {"dynamo": False} if torch.__version__ >= "2.5" else {}
    torch.onnx.export(model, (torch.rand(shape),), str(path), input_names=["image"], dynamic_axes=axes, **exporter)
    return path


def onnx_pipeline(path, **preprocessing):
    return Pipeline(
        segmenter=path, classes=["red", "green", "blue"], preprocessing=Preprocessing(**preprocessing), fast=False
    )


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("function", "free"),
    [
        (lambda image: 50 * image, True),
        (lambda image: (50 * image).softmax(1), False),
        (lambda image: image.argmax(1), True),
        (lambda image: (image.mean(), 50 * image), False),
    ],
    ids=["logits", "probabilities", "ids", "two heads"],
)
def test_an_onnx_model_is_forecast(tmp_path, function, free):
    """The model names each pixel's strongest colour."""
    pipeline = onnx_pipeline(export(tmp_path / "mine.onnx", function, (1, 3, 192, 320), free))
    result = [pipeline.step(frame.rgb, frame.stamp_ns) for frame in FRAMES[:6]][-1]
    clear = np.diff(np.sort(FRAMES[5].rgb.astype(int), 2), axis=2)[..., 1] > 20
    assert (result.labels == FRAMES[5].rgb.argmax(2))[clear].mean() > 0.97
    assert result.confidence[clear].mean() > 235
    assert result.forecasts[0].probability("red", "green", "blue").min() > 0.99


@pytest.mark.filterwarnings("ignore")
def test_the_preprocessing_is_applied_as_the_manual_says(tmp_path):
    path = export(tmp_path / "mine.onnx", lambda image: image, free=True)
    settings = {"mean": (104, 117, 123), "std": (57, 58, 59), "scale": 255, "bgr": True, "size": SIZE[::-1]}
    result = onnx_pipeline(path, **settings).step(FRAMES[0].rgb, 0)
    expected = torch.tensor((FRAMES[0].rgb[..., ::-1] - np.array(settings["mean"])) / settings["std"]).softmax(2)
    assert result.present.probability("red") == pytest.approx(expected[..., 0].numpy(), abs=0.002)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("function", "shape", "settings", "words"),
    [
        (lambda image: image[:, :2], (1, 3, 8, 8), {}, "gives 1x2x8x8 float32, but with 3 classes"),
        (lambda image: image.mean((2, 3)), (1, 3, 8, 8), {}, "gives 1x3 float32"),
        (lambda image: image + 1, (1, 8, 8, 3), {}, "takes 1x8x8x3"),
        (lambda image: image + 1, (1, 1, 8, 8), {}, "takes 1x1x8x8"),
        (lambda image: image + 1, (1, 3, 8, 8), {"size": (16, 8)}, "cannot be 16x8"),
        (lambda image: image.argmax(1) + 3, (1, 3, 8, 8), {}, "id 3, but 3 classes"),
    ],
)
def test_a_model_of_the_wrong_shape_is_refused_at_the_start(tmp_path, function, shape, settings, words):
    with pytest.raises(F2MFError, match=words):
        onnx_pipeline(export(tmp_path / "mine.onnx", function, shape), **settings)
