"""A segmenter and a forecaster on a device. An engine keeps no frames, so several cameras can share one."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from f2mf_ros.classes import Classes, named_classes
from f2mf_ros.datasets.synthetic.street import Street
from f2mf_ros.errors import F2MFError
from f2mf_ros.frame import NS_PER_S, Frame
from f2mf_ros.inference.backends import PLAIN, Backend
from f2mf_ros.inference.checks import proven
from f2mf_ros.io.messages import horizon_name
from f2mf_ros.models.segmentation.teacher import load_teacher
from f2mf_ros.models.weights import Weights, find_teacher, load_weights
from f2mf_ros.runtime.forecasters import FlowForecaster, SwiftNetForecaster
from f2mf_ros.runtime.interfaces import Forecaster, Segmenter
from f2mf_ros.runtime.segmenters import LargeSegmenter, OnnxSegmenter, Preprocessing, SwiftNetSegmenter
from f2mf_ros.system.cache import digest
from f2mf_ros.system.device import choose_device, describe_device

log = logging.getLogger(__name__)

EXTERNAL = "external"  # the segmenter whose labels the caller hands in
TEST_SIZE = (128, 192)  # of the frames on which a back end is checked
CLOSE_CELLS, CLOSE_SHARE = 0.25, 0.1  # The fast path's flow may be off by this many cells, plus this share.


class _Networks(NamedTuple):
    """Those that run on a back end of ours."""

    segmenter: Segmenter | None
    forecaster: Forecaster


def _test_maps(networks: _Networks) -> list[Tensor]:
    """The classes of the present and of the future on a small street, or the flow if there are no classes."""
    segmenter, forecaster = networks
    street, history = Street(size=TEST_SIZE), []
    for age in forecaster.history_ages:
        frame = Frame(street.render(1 - age).rgb, round((1 - age) * NS_PER_S))
        history.append((frame.stamp_ns, (segmenter(frame) if segmenter else {}) | forecaster.encode(frame.rgb)))
    future = forecaster(history, forecaster.trained_horizons, {})[-1]
    present = [history[-1][1]["logits"].argmax(1)] if segmenter else []
    return [*present, future.flow if future.logits is None else future.logits.argmax(0)]


def _share_alike(ours: Tensor, plain: Tensor) -> float:
    if plain.is_floating_point():
        return torch.isclose(ours.float(), plain.float(), CLOSE_SHARE, CLOSE_CELLS).float().mean().item()
    return (ours == plain).float().mean().item()


def _user_classes(classes: Classes | Sequence[str] | None) -> Classes:
    if classes is None or len(classes) == 0:
        raise F2MFError("your own segmenter needs `classes`: the names of its classes, in the order of their ids")
    return classes if isinstance(classes, Classes) else named_classes(classes)


class Engine:
    """docs/offline.md describes the arguments. A back end that is given by name must first pass a check."""

    classes: Classes
    fingerprint: str  # the segmenter's
    segmenter: Segmenter | None  # None if it is external
    forecaster: Forecaster

    def __init__(
        self,
        weights: str | Path = "default",
        device: str = "auto",
        backend: str | Backend = "auto",
        segmenter: str | Path = "",
        classes: Classes | Sequence[str] | None = None,
        preprocessing: Preprocessing | None = None,
        *,
        pixels: int | None = None,
    ) -> None:
        """`pixels` replaces the area at which our segmenter sees a picture."""
        wanted = Backend(backend, choose_device(device)) if isinstance(backend, str) else backend
        self.device = wanted.device
        self.weights: Weights | None = None  # of a SwiftNet and the forecaster that was trained on it
        self.segmenter = None
        if preprocessing not in (None, Preprocessing()) and segmenter in ("", None, EXTERNAL):
            raise F2MFError("the input's size, mean, std, scale and bgr are only for a segmenter that is an ONNX file")
        with torch.random.fork_rng(devices=[]):  # A network is filled with random numbers before its weights load.
            if segmenter:
                self._open_users(str(segmenter), _user_classes(classes), preprocessing or Preprocessing(), weights)
            else:
                self._open_ours(weights, classes, wanted)
            self.backend = proven(wanted, self._agreement) if isinstance(backend, str) else wanted
            ours, self.forecaster = self._networks(self.backend, pixels)
        self.segmenter = self.segmenter or ours
        self.history_ages = self.forecaster.history_ages
        self.demoted = self.backend is not wanted
        self.description = f"{describe_device(self.device)}, {self.backend.description}"
        log.info("device %s: running on %s", device, self.description)

    def _open_ours(self, name: str | Path, classes: Classes | Sequence[str] | None, backend: Backend) -> None:
        if teacher := find_teacher(name):
            network, checkpoint = load_teacher(teacher)
            self.segmenter = LargeSegmenter(network, backend)
            self.classes, self.fingerprint = checkpoint.card.classes, checkpoint.fingerprint
        else:
            self.weights = load_weights(name)
            self.classes, self.fingerprint = self.weights.classes, self.weights.fingerprint
        if classes is not None and len(classes) and _user_classes(classes).names != self.classes.names:
            raise F2MFError("`classes` names the classes of your own segmenter, so give `segmenter` or `labels` too")

    def _open_users(self, name: str, classes: Classes, preprocessing: Preprocessing, weights: str | Path) -> None:
        if weights != "default":
            raise F2MFError(f"the weights {weights} have a segmenter of their own: give either them or yours")
        self.classes, self.fingerprint = classes, digest("a user's segmenter", *classes.names)
        if name != EXTERNAL:
            if not (path := Path(name).expanduser()).is_file():
                raise F2MFError(f"the segmenter {name} is not a file: give an ONNX model, or {EXTERNAL}")
            self.segmenter = OnnxSegmenter(path, len(classes), preprocessing, self.device)

    def _networks(self, backend: Backend, pixels: int | None) -> _Networks:
        if self.weights is None:
            return _Networks(None, FlowForecaster(self.classes, backend))
        segmenter = SwiftNetSegmenter(self.weights.segmenter, self.fingerprint, backend, pixels)
        return _Networks(segmenter, SwiftNetForecaster(self.weights, backend))

    def _agreement(self, backend: Backend) -> float:
        """The share of cells that get the plain path's result, in the worse of present and forecast."""
        both = (
            _test_maps(self._networks(on, TEST_SIZE[0] * TEST_SIZE[1])) for on in (backend, Backend(PLAIN, self.device))
        )
        return min(_share_alike(ours, plain) for ours, plain in zip(*both, strict=True))

    def check_horizons(self, horizons: Sequence[float]) -> tuple[float, ...]:
        if len(horizons) == 0:
            raise F2MFError("at least one horizon is needed")
        self.forecaster.check_horizons(horizons)
        if len({horizon_name(horizon) for horizon in horizons}) < len(horizons):
            raise F2MFError(f"the horizons {list(horizons)} must differ by a millisecond or more")
        return tuple(map(float, horizons))
