# The optical flow between two camera frames that follow each other.

# The stamp and frame id of the earlier frame, on whose pixels the flow lies.
std_msgs/Header header
# The stamp of the later frame.
builtin_interfaces/Time target_stamp

# 32FC2, at the camera's size: x and y in pixels, from each pixel of the earlier frame to where it is in the later one.
sensor_msgs/Image flow
