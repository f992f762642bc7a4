"""Every parameter of every node. The ROS descriptors, the checks and the table in the docs all come from here."""

import json
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from f2mf_ros.nodes.support.parameter_files import split_list

# ROS has no empty list, so [""] stands for one. Text with commas between the names is taken as a list.
Names = Annotated[list[str], BeforeValidator(split_list)]


class Parameters(BaseModel):
    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False)


class NodeParameters(Parameters):
    autostart: bool = Field(True, description="Configure and activate at start-up; switch off for a lifecycle manager.")


class DecodingParameters(NodeParameters):
    encoding: str = Field("", description="The real encoding, if the camera driver mislabels its bytes.")
    bit_depth: int = Field(
        0, ge=0, le=16, description="How many bits of a 16-bit picture are in use; 0 learns that from the pictures."
    )


class DeviceParameters(DecodingParameters):
    device: str = Field("auto", description="`auto`, `cpu`, `cuda` or `cuda:N`.")
    backend: Literal["auto", "torch", "onnx"] = Field(
        "auto", description="What runs the networks: `torch`, `onnx` (ONNX Runtime), or `auto` for the faster for each."
    )


class StampParameters(Parameters):
    stamps: Literal["header", "arrival"] = Field(
        "header", description="`arrival` stamps frames as they arrive, for a camera with no usable clock."
    )


class LabelParameters(Parameters):
    labels: str = Field(
        "",
        description="Your own segmenter's `mono8` topic, in place of ours. For a player, that topic of its bag, or a "
        "folder of label pictures.",
    )


class SegmenterParameters(LabelParameters):
    segmenter: str = Field("", description="Your own segmenter as an ONNX file, in place of ours.")
    classes: Names = Field(
        [""], description="The names of your segmenter's classes, by id. For `labels`, a `LabelInfo` can give them."
    )
    road_classes: Names = Field([""], description="Which of `classes` are road. By default their names decide.")
    moving_classes: Names = Field([""], description="Which of `classes` are road users. By default their names decide.")
    input_size: list[int] = Field(
        [0, 0], min_length=2, max_length=2, description="The width and height that `segmenter` takes; 0 to let it say."
    )
    input_scale: float = Field(1.0, description="The value of white in the input of `segmenter`, often 1 or 255.")
    input_mean: list[float] = Field([0.0, 0.0, 0.0], description="Subtracted from each channel of that input.")
    input_std: list[float] = Field([1.0, 1.0, 1.0], description="Each channel is then divided by this.")
    bgr: bool = Field(False, description="`segmenter` takes blue first.")


class GeometryParameters(Parameters):
    odom: str = Field("", description="The `nav_msgs/Odometry` topic: `/odom` by default, or a bag's only one.")
    camera_height: float = Field(
        0.0, ge=0, le=100, description="Metres above the road, for a camera whose mounting is not in TF."
    )
    field_of_view: float = Field(
        0.0, ge=0, le=179, description="Degrees across the picture, for a camera that has no `CameraInfo`."
    )


class PipelineParameters(GeometryParameters, SegmenterParameters, DeviceParameters):
    weights: str = Field(
        "default",
        description="`default`, `large` (more accurate, for a GPU), `rn18`, or a folder made by `f2mf train`.",
    )
    mask: str = Field(
        "", description="A picture that is black where the camera sees the car itself. Those pixels are 255."
    )
    confidence_threshold: float = Field(0.0, ge=0, le=1, description="Pixels of a lower confidence are 255.")


class CameraParameters(StampParameters, PipelineParameters):
    crop: list[float] = Field(
        [0.0, 0.0, 1.0, 1.0], description="The part to look at: left, top, right, bottom, from 0 to 1. The rest is 255."
    )


class HorizonParameters(Parameters):
    horizons: list[float] = Field([0.18, 0.54], description="Seconds ahead. Each has its own topics.")


class ForecasterParameters(HorizonParameters, PipelineParameters):
    pass


class FlowParameters(StampParameters, DeviceParameters):
    flow_weights: str = Field(
        "default", description="`default`, `flownets`, `flownetc`, or a flow checkpoint: ours or a public FlowNet's."
    )
    refine: bool = Field(True, description="Variational refinement of the optical flow, which runs on the CPU.")


class PlayerParameters(LabelParameters, GeometryParameters, DecodingParameters):
    source: str = Field(
        "street",
        description="A bag, a video, a folder of pictures, or `street`. If it is set, "
        "`perception_node` runs a player too.",
    )
    topic: str = Field("", description="The camera's topic, in a bag that has several.")
    fps: float = Field(0.0, ge=0, le=1000, description="The frame rate, in place of the source's own stamps.")
    rate: float = Field(
        1.0, ge=0, le=100, description="Playback speed. 0 waits for the result of each frame, so that none is skipped."
    )
    loop: bool = Field(True, description="Start again at the end.")
    keep_stamps: bool = Field(
        False,
        description="Publish the source's own stamps, and `/clock`. Otherwise stamps are moved to the present. "
        "Rate 0 always keeps them.",
    )


class ProcessParameters(Parameters):
    flow: bool = Field(False, description="Also run a FlowNet node for each camera.")
    cameras: Names = Field(
        [""],
        description="Several cameras, each as `NAME=TOPIC` or `NAME=TOPIC@DEVICE`. Each gets the namespace `NAME`.",
    )


class ViewerParameters(ProcessParameters, HorizonParameters, NodeParameters):
    pass


OWNERS: dict[str, type[Parameters]] = {
    "camera": CameraParameters,
    "forecaster": ForecasterParameters,
    "flownet": FlowParameters,
    "player": PlayerParameters,
    "perception": ProcessParameters,
    "viewer": ViewerParameters,
}
FIELDS = {name: field for owner in OWNERS.values() for name, field in owner.model_fields.items()}
LIVE = ("horizons", "confidence_threshold", "refine")  # these can be changed while a node runs


def limits(name: str) -> tuple[Any, Any] | None:
    bounds = {key: getattr(rule, key) for rule in FIELDS[name].metadata for key in ("ge", "le") if hasattr(rule, key)}
    return (bounds["ge"], bounds["le"]) if bounds else None


def markdown_table() -> str:
    rows = ["| parameter | nodes | default | meaning |", "|---|---|---|---|"]
    for name, field in FIELDS.items():
        nodes = ", ".join(node for node, owner in OWNERS.items() if name in owner.model_fields)
        notes = [field.description or ""]
        if bounds := limits(name):
            notes.append("From {} to {}.".format(*bounds))
        if name in LIVE:
            notes.append("Can be changed while running.")
        rows.append(f"| `{name}` | {nodes} | `{json.dumps(field.default)}` | {' '.join(notes)} |")
    return "\n".join(rows)


if __name__ == "__main__":
    print(markdown_table())
