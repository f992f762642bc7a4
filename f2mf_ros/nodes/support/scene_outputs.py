"""The topics of objects, grids and obstacles, and what the diagnostics say about them."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from sensor_msgs.msg import Image

from f2mf_ros.nodes.support.features import Handover
from f2mf_ros.nodes.support.node import BaseNode
from f2mf_ros.nodes.support.outputs import FILL, OutputGroup, message_class
from f2mf_ros.runtime.pipeline import Pipeline
from f2mf_ros.runtime.results import Result
from f2mf_ros.scene import Status
from f2mf_ros.scene.drawing import draw_from_above, draw_objects
from f2mf_ros.scene.messages import SceneMessages

OVERLAY, FROM_ABOVE = "objects/overlay", "objects/from_above"
FROM_ABOVE_SIZE = (360, 640)
OVERLAY_WIDTH = 640  # At a large camera's own size, RViz's panel would lose the thin lines and the captions.


@lru_cache(1)
def _messages_for(colors: tuple[tuple[str, tuple[int, int, int]], ...]) -> SceneMessages:
    """It is kept, because it reuses the markers' constant parts."""
    return SceneMessages(FILL, dict(colors))


class SceneOutputs:
    """While none of these topics has a subscriber, no object is tracked."""

    def __init__(self, node: BaseNode[Any]) -> None:
        self._outputs = OutputGroup(node, {})
        self._missing_geometry = ""
        self._status: Status | None = None  # of the latest scene, while there are subscribers

    def advertise(self, horizons: Sequence[float]) -> None:
        kinds = {topic: message_class(kind) for topic, kind in SceneMessages(FILL, {}).topics(horizons).items()}
        self._outputs.advertise(kinds | {OVERLAY: Image, FROM_ABOVE: Image})

    @property
    def wants_pictures(self) -> bool:
        return self._outputs.wanted(OVERLAY)

    def publish(self, result: Result, handover: Handover, pipeline: Pipeline) -> None:
        self._missing_geometry, outputs = handover.missing_geometry, self._outputs
        if not outputs.wanted(*outputs.outputs):
            self._status = None
            return
        if not result.verdict.kept or (scene := result.scene) is None:  # Nothing is published twice.
            return
        self._status, horizons = scene.status, pipeline.horizons
        colors = dict(zip(pipeline.classes, pipeline.colors, strict=True))
        messages = _messages_for(tuple(colors.items()))
        for topic in messages.topics(horizons):
            outputs.publish(topic, messages.make, topic, scene, horizons)
        header, farthest = FILL.header(result.stamp_ns, handover.observation.frame_id), max(horizons)
        if (rgb := handover.rgb) is not None:
            size = max(1, round(OVERLAY_WIDTH * rgb.shape[0] / rgb.shape[1])), OVERLAY_WIDTH
            outputs.publish(OVERLAY, lambda: FILL.image(header, draw_objects(rgb, scene, farthest, colors, size)))
        outputs.publish(
            FROM_ABOVE, lambda: FILL.image(header, draw_from_above(scene, farthest, colors, FROM_ABOVE_SIZE))
        )

    @property
    def error(self) -> str:
        return status.error if (status := self._status) else ""

    @property
    def warning(self) -> str:
        """Only for those who ask for objects or grids: the maps need no geometry."""
        if (status := self._status) is None or status.metric or status.error:
            return ""
        return f"nothing is published in metres: {self._missing_geometry or status.missing}"

    def values(self) -> dict[str, str]:
        values = status.values() if (status := self._status) else {}
        return values | ({"geometry": self._missing_geometry} if self._missing_geometry else {})

    def close(self) -> None:
        self._outputs.close()
