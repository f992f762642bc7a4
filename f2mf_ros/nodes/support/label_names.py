"""The names of a user's classes, from the `LabelInfo` that their segmenter publishes."""

from collections.abc import Callable, Sequence
from typing import Any

from rclpy.qos import QoSProfile

from f2mf_ros.errors import F2MFError
from f2mf_ros.io.labels import label_names
from f2mf_ros.nodes.support.declare import given_values
from f2mf_ros.nodes.support.node import BaseNode, every
from f2mf_ros.nodes.support.outputs import FILL, is_installed, message_class

LABEL_INFO = "vision_msgs/msg/LabelInfo"
PLAYER_LABELS = "player/labels"


def labels_topic(node: BaseNode[Any]) -> str:
    """With a `source`, the parameter names a part of that recording, which the player then publishes."""
    return PLAYER_LABELS if "source" in given_values(node) else node.settings.labels


def label_info(header: Any, names: Sequence[str], threshold: float = 0.0) -> Any:
    classes = [FILL.make("vision_msgs/msg/VisionClass", class_id=i, class_name=name) for i, name in enumerate(names)]
    return FILL.make(LABEL_INFO, header=header, class_map=classes, threshold=threshold)


class LabelNames:
    """Takes `label_info` under or beside the labels' topic, or else the only `LabelInfo` in the labels' namespace."""

    def __init__(self, node: BaseNode[Any], topic: str, on_names: Callable[[tuple[str, ...]], None]) -> None:
        if not is_installed(LABEL_INFO):
            raise F2MFError("the labels' classes have no names: set classes, or install vision_msgs for a LabelInfo")
        self._node, self._on_names = node, on_names
        topic = node.resolve_topic_name(topic)
        self._namespace = topic.rpartition("/")[0]
        self._usual_topics = f"{topic}/label_info", f"{self._namespace}/label_info"
        self.waiting = f"the labels' classes have no names: set classes, or publish {self._usual_topics[1]}"
        self._names: tuple[str, ...] = ()
        self._subscription: Any = None
        self._timer = every(node, 0.2, self._look)

    def _look(self) -> None:
        node, offers = self._node, {}
        for topic, kinds in node.get_topic_names_and_types():
            if LABEL_INFO in kinds and topic.startswith(f"{self._namespace}/"):
                for publisher in node.get_publishers_info_by_topic(topic):
                    if (publisher.node_namespace, publisher.node_name) != (node.get_namespace(), "camera"):
                        offers[topic] = publisher.qos_profile
        choices = [topic for topic in self._usual_topics if topic in offers][:1] or list(offers)
        if len(choices) == 1:
            offered = offers[choices[0]]
            qos = QoSProfile(depth=1, reliability=offered.reliability, durability=offered.durability)
            self._subscription = node.create_subscription(message_class(LABEL_INFO), choices[0], self._on_info, qos)
            self._timer.cancel()
            node.get_logger().info(f"the names of the classes come from {choices[0]}")

    def _on_info(self, message: Any) -> None:
        try:
            names = label_names(message)
        except F2MFError as error:
            self.waiting = str(error)
            return
        if names != self._names:
            self._names = names
            self._on_names(names)

    def close(self) -> None:
        self._node.destroy_timer(self._timer)
        if self._subscription:
            self._node.destroy_subscription(self._subscription)
