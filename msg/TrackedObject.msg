# One road user. Values in metres are in the vehicle's frame at the picture's stamp.

# Stays the same for as long as the object is tracked.
uint32 id
string class_name
# False while the object is hidden, and its state is a prediction.
bool visible

# Seconds until the vehicle touches the object if both keep their motion. Infinite if they pass each other.
float32 time_to_contact

# The velocity over the ground, in m/s.
float32 vx
float32 vy

# Metres. The length runs away from the camera, and is typical of the class.
float32 length
float32 width
float32 height

# The present first, then one for each horizon.
ObjectState[] states
