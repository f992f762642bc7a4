"""Choosing a bag's camera topic, and the topics that belong with it."""

import logging
from collections.abc import Collection, Mapping

from f2mf_ros.errors import F2MFError
from f2mf_ros.frame import ReadOptions
from f2mf_ros.io.bags.storage import Topic
from f2mf_ros.io.images import CAMERA_TYPES, TRANSPORTS

log = logging.getLogger(__name__)

USUAL_ODOMETRY = ("odometry/filtered", "odom")  # by preference, in a bag that has several


def _of_kind(topics: Mapping[str, Topic], *kinds: str) -> list[str]:
    return sorted(name for name, topic in topics.items() if topic.kind in kinds)


def _called(names: Collection[str], wanted: str) -> list[str]:
    """The topic of that name, or else those that carry it compressed."""
    exact = [name for name in names if name.strip("/") == wanted.strip("/")]
    return exact or [name for name in names if name.strip("/") in [wanted.strip("/") + end for end in TRANSPORTS]]


def _beside(names: Collection[str], topic: str) -> list[str]:
    """Those of `names` that are in the topic's namespace, or failing that, in the one above it."""
    namespace = topic.rpartition("/")[0]
    for place in (topic, namespace, namespace.rpartition("/")[0] or namespace):
        if found := [name for name in names if name.rpartition("/")[0].strip("/") == place.strip("/")]:
            return found
    return []


def _choose(names: list[str], wanted: str, what: str, option: str, bag: str, topics: Collection[str]) -> str:
    matches = _called(names, wanted) if wanted else names
    if len(matches) == 1:
        return matches[0]
    if not names:
        raise F2MFError(f"{bag} has no {what} topic; its topics are: {', '.join(sorted(topics)) or 'none'}")
    problem = f"has several {what} topics" if matches else f"has no {what} topic {wanted}"
    raise F2MFError(f"{bag} {problem}; choose with --{option} ({option}:= in ROS) from: {', '.join(names)}")


def _choose_odometry(names: list[str], bag: str) -> list[str]:
    if len(names) < 2:
        return names
    if usual := [name for wanted in USUAL_ODOMETRY for name in _called(names, wanted)]:
        return usual[:1]
    log.warning("%s has several odometry topics, so none is used; choose with --odom from: %s", bag, ", ".join(names))
    return []


def choose_topics(bag: str, topics: Mapping[str, Topic], options: ReadOptions) -> dict[str, str]:
    """The role of each topic to read: camera, labels, label_info, camera_info, odom, tf or tf_static.

    With no CameraInfo beside the camera, each has the role any_camera_info, and the frame ids must decide.
    """
    images, roles = _of_kind(topics, *CAMERA_TYPES), {}
    if options.labels:
        labels = _choose(images, options.labels, "image", "labels", bag, topics)
        infos = _of_kind(topics, "vision_msgs/msg/LabelInfo")
        if len(infos := _beside(infos, labels) or infos) == 1:
            roles[infos[0]] = "label_info"
        roles[labels] = "labels"
        images.remove(labels)
    camera = _choose(images, options.topic, "image", "topic", bag, topics)
    roles[camera] = "camera"

    infos = _of_kind(topics, "sensor_msgs/msg/CameraInfo")
    beside = _beside(infos, camera)
    beside = [name for name in beside if name.endswith("/camera_info")] or beside
    roles |= {beside[0]: "camera_info"} if len(beside) == 1 else dict.fromkeys(infos, "any_camera_info")

    odometry = _of_kind(topics, "nav_msgs/msg/Odometry")
    if options.odom:
        odometry = [_choose(odometry, options.odom, "odometry", "odom", bag, topics)]
    roles |= dict.fromkeys(_choose_odometry(odometry, bag), "odom")

    for name in _of_kind(topics, "tf2_msgs/msg/TFMessage", "tf/msg/tfMessage"):
        if (role := name.rpartition("/")[2]) in ("tf", "tf_static"):
            roles[name] = role
    return roles
