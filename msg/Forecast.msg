# What the camera is expected to see at target_stamp.

# The stamp and frame id of the camera frame that the forecast was made from.
std_msgs/Header header
builtin_interfaces/Time target_stamp

# mono8, at the camera's size. A value is an index into class_names; 255 is unlabelled.
sensor_msgs/Image labels
# mono8. 255 is certain.
sensor_msgs/Image confidence
string[] class_names

# The frames that were used, oldest first. The last is the header's.
builtin_interfaces/Time[] history_stamps

# Seconds from the frame's arrival at the camera node to this message, and the stages that they went to.
float32 latency
string[] stage_names
float32[] stage_seconds

# True if target_stamp had already passed when this was published.
bool expired
