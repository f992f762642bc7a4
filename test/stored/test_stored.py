"""What users stored with a release must open in every later one. Never regenerate these files; add new ones.

format_1/ has untrained weights, and a bag with four frames of the street and those weights' forecast from them.
"""

from pathlib import Path

from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from f2mf_ros.io.bags.storage import McapStorage
from f2mf_ros.io.sources import open_source
from f2mf_ros.runtime import Pipeline
from f2mf_ros.system.resources import SHARE

FORMAT_1 = Path(__file__).with_name("format_1")


def test_format_1_weights_give_the_forecast_that_was_recorded_with_them():
    types, kind = get_typestore(Stores.ROS2_HUMBLE), "f2mf_ros/msg/Forecast"
    types.register(get_types_from_msg((SHARE / "msg" / "Forecast.msg").read_text(), kind))
    ((_, _, data),) = McapStorage(FORMAT_1 / "forecast.mcap").records(["/f2mf/forecast/t540"], print)
    recorded = types.deserialize_cdr(data, kind)
    assert bytes(types.serialize_cdr(recorded, kind)) == data

    pipeline = Pipeline((0.54,), "cpu", FORMAT_1)
    results = [pipeline.step(frame.rgb, frame.stamp_ns) for frame in open_source(FORMAT_1 / "forecast.mcap")]
    assert len(set(recorded.labels.data)) > 1
    assert (results[-1].forecasts[0].labels.ravel() == recorded.labels.data).mean() > 0.99
