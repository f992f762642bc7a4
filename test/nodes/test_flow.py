from itertools import pairwise

import numpy as np
from sensor_msgs.msg import Image

from f2mf_ros.io.messages import stamp_ns
from f2mf_ros.msg import Flow, Forecast
from support.drives import MS, street_frames, write_bag
from support.ros import Camera, image_of, pixels, stamps, until

FRAMES = street_frames(8)


def ends(flows):
    return [(stamp_ns(flow.header.stamp), stamp_ns(flow.target_stamp)) for flow in flows]


def test_alone_it_gives_the_estimator_s_flow_and_none_across_a_gap_a_loop_or_a_change_of_size(probe):
    running = probe.start("flownet_node")
    camera = probe.create_publisher(Image, "image", 20)
    probe.status("flownet", state="fine")
    assert not camera.get_subscription_count()  # Nobody wants its flow yet.
    flows, colors = probe.listen("optical_flow", Flow), probe.listen("optical_flow/color")
    until(camera.get_subscription_count)
    probe.status("flownet", state="no input")
    small = street_frames(2, (80, 100))
    # Each row: a frame, its stamp in ms, and how many flows there are after it.
    script = [(FRAMES[0], 0, 0), (FRAMES[1], 100, 1), (FRAMES[2], 900, 1), (FRAMES[3], 1000, 2), (FRAMES[0], 0, 2)]
    script += [(small[0], 100, 2), (small[1], 200, 3)]
    for frame, ms, count in script:
        camera.publish(image_of(frame, (5000 + ms) * MS))
        probe.settle()
        until(lambda count=count: len(flows) == len(colors) == count)
    assert ends(flows) == [((5000 + ms) * MS, (5100 + ms) * MS) for ms in (0, 900, 100)]
    assert stamps(colors) == stamps(flows)
    np.testing.assert_allclose(
        pixels(flows[0].flow), running["flownet"]._estimator(FRAMES[0].rgb, FRAMES[1].rgb), atol=1e-3
    )
    assert pixels(colors[2]).shape == (80, 100, 3)


def test_composed_it_shares_the_camera_s_frames_and_says_when_it_slows_the_forecast(probe, tiny_weights):
    flows, forecasts = probe.listen("optical_flow/flow"), probe.listen("forecast/t180", Forecast)
    probe.start("perception_node", flow="true", weights=tiny_weights)
    camera = Camera(probe)
    camera.stream_until_status(FRAMES, "flownet", "slows the forecasts")
    assert camera.publisher.get_subscription_count() == 1
    assert camera.stream(FRAMES, lambda: forecasts and flows)[0].encoding == "32FC2"


def test_a_replay_that_waits_loses_no_flow(probe, tiny_weights, tmp_path):
    flows = probe.listen("optical_flow", Flow)
    source = write_bag(tmp_path / "bag", FRAMES)
    probe.start("perception_node", flow="true", weights=tiny_weights, source=source, rate=0)
    wanted = [(a.stamp_ns, b.stamp_ns) for a, b in pairwise(FRAMES)]
    assert until(lambda: ends(flows)[-7:] == wanted)
