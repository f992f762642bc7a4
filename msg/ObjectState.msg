# Where an object is, or is expected to be, this many seconds after the picture's stamp.
float32 horizon

# Its box in the camera's picture, in pixels. The box has no area once the object has left the view.
float32 left
float32 top
float32 right
float32 bottom

# Its nearest ground point in metres, and the covariance of that point.
float32 x
float32 y
float32 var_x
float32 var_y
float32 cov_xy
