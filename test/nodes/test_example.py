import math
import sys
import time
from pathlib import Path

from f2mf_ros.msg import Objects, ObjectState, TrackedObject
from support.ros import until

EXAMPLE = Path(__file__).parents[2] / "examples" / "pedestrian_warning.py"


def pedestrian(time_to_contact, metric=True):
    state = ObjectState(x=6.0, y=-0.5, var_x=0.25, var_y=0.04)
    track = TrackedObject(id=7, class_name="pedestrian", time_to_contact=time_to_contact, states=[state])
    return Objects(metric=metric, objects=[track])


def test_it_warns_of_what_is_in_the_path_within_a_second_and_when_it_cannot_tell(probe):
    example = probe.run(sys.executable, EXAMPLE, *probe.arguments())
    publisher = probe.create_publisher(Objects, "objects", 1)
    until(lambda: publisher.publish(pedestrian(math.nan, metric=False)) or "not being watched" in example.log)
    until(publisher.get_subscription_count)
    for time_to_contact in (math.inf, 1.5) * 3:
        publisher.publish(pedestrian(time_to_contact))
        time.sleep(0.05)
    until(lambda: publisher.publish(pedestrian(0.8)) or "is in the path" in example.log)
    warnings = {line.rpartition("]: ")[2] for line in example.log.splitlines() if "is in the path" in line}
    assert warnings == {"pedestrian 7 is in the path in 0.8 s: now 6.0 m ahead (+-0.5) and -0.5 m to the left (+-0.2)"}
    probe.settle()  # rclpy raises if the signal to stop comes while it takes a message.
