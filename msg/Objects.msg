# The road users that a camera sees, now and at each horizon.

# The picture's stamp. The frame is the vehicle's, or the camera's if metric is false.
std_msgs/Header header
# False if the camera's geometry is not known. Then only the boxes are valid, and all values in metres are NaN.
bool metric

# The vehicle's own motion, in m/s and rad/s.
float32 speed
float32 yaw_rate

TrackedObject[] objects
