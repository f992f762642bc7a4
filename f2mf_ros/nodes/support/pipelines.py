"""A node's `Pipeline`, made from its parameters on an engine that the nodes of a process share."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from f2mf_ros.classes import named_classes
from f2mf_ros.errors import F2MFError
from f2mf_ros.models.weights import find_weights
from f2mf_ros.nodes.support.devices import device_worker, shared
from f2mf_ros.nodes.support.health import State, Status
from f2mf_ros.nodes.support.label_names import LabelNames, labels_topic
from f2mf_ros.nodes.support.node import BaseNode, describe_error
from f2mf_ros.nodes.support.parameters import PipelineParameters, SegmenterParameters
from f2mf_ros.runtime.engine import EXTERNAL, Engine
from f2mf_ros.runtime.pipeline import Pipeline
from f2mf_ros.runtime.segmenters import Preprocessing


def _given(names: Sequence[str]) -> Sequence[str] | None:
    return names if any(names) else None


def _shared_engine(settings: PipelineParameters, names: Sequence[str] | None) -> Engine:
    if settings.labels and settings.segmenter not in ("", EXTERNAL):
        raise F2MFError("give your own segmenter either as a topic in labels or as a file in segmenter, not both")
    if settings.segmenter == EXTERNAL and not settings.labels:
        raise F2MFError("an external segmenter needs its topic: set labels")
    if not (settings.labels or settings.segmenter) and any(settings.road_classes + settings.moving_classes):
        raise F2MFError("road_classes and moving_classes are for your own segmenter: set labels or segmenter too")
    classes = names and named_classes(names, road=_given(settings.road_classes), moving=_given(settings.moving_classes))
    size = (settings.input_size[0], settings.input_size[1]) if any(settings.input_size) else None
    mean: Any = tuple(settings.input_mean)  # Preprocessing checks their lengths.
    std: Any = tuple(settings.input_std)
    preprocessing = Preprocessing(size, mean, std, settings.input_scale, settings.bgr)
    segmenter, model = EXTERNAL if settings.labels else settings.segmenter, Path(settings.segmenter).expanduser()
    return shared(
        [*find_weights(settings.weights).glob("*.safetensors"), *filter(Path.is_file, [model])],
        settings.device,
        (settings.backend, classes, settings.model_dump_json(include={*SegmenterParameters.model_fields, "weights"})),
        lambda: Engine(
            settings.weights,
            settings.device,
            settings.backend,
            segmenter,
            classes or None,
            preprocessing,
        ),
    )


class PipelineSlot:
    """It is filled at once, or, if a `LabelInfo` must name the classes, whenever one brings new names."""

    def __init__(
        self,
        node: BaseNode[Any],
        on_ready: Callable[[Pipeline], None] = lambda pipeline: None,
    ) -> None:
        self._node, self._on_ready = node, on_ready
        self._worker = device_worker(node.settings.device)
        self.pipeline: Pipeline | None = None
        self._names: LabelNames | None = None
        self._error = ""
        if node.settings.labels and not any(node.settings.classes):
            self._names = LabelNames(node, labels_topic(node), self._on_names)
        else:
            self._fill(_given(node.settings.classes))

    def _fill(self, names: Sequence[str] | None) -> None:
        settings = self._node.settings
        engine = _shared_engine(settings, names)
        options = settings.model_dump(include={"horizons", "crop", "mask", "confidence_threshold"})
        pipeline = Pipeline(engine=engine, **options)
        self._node.hardware = engine.description
        self._on_ready(pipeline)
        self.pipeline = pipeline

    def _on_names(self, names: tuple[str, ...]) -> None:
        def fill() -> None:
            self.pipeline, self._error = None, ""
            try:
                self._fill(names)
            except Exception as error:
                self._error = describe_error(error)

        self._worker.submit(self, fill)

    def problem(self) -> Status | None:
        if self.pipeline or not self._names:
            return None
        return Status(State.FAILED, self._error) if self._error else Status(State.NO_INPUT, self._names.waiting)

    def close(self) -> None:
        if self._names:
            self._names.close()
        self._worker.finish(self)
        self.pipeline = None
