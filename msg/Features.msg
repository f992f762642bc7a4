# One encoded camera frame, from the camera node to the forecaster node.

# The camera frame's stamp and frame id.
std_msgs/Header header

# The camera's size, and the part that was encoded: left, top, right and bottom, from 0 to 1.
uint32 height
uint32 width
float64[4] crop

# The fingerprint of the segmenter. A forecaster refuses any but its own.
string segmenter
Tensor[] tensors

# The stamp on the camera's own message. It differs from the header's when frames are stamped on arrival.
builtin_interfaces/Time camera_stamp
# The camera node's stages.
string[] stage_names
float32[] stage_seconds
# When the camera node sent this, by the system clock.
builtin_interfaces/Time sent
