"""Future semantic maps and flow from a vehicle's camera."""

from pkgutil import extend_path

# In a checkout this folder hides the built package, which holds the generated `f2mf_ros.msg`.
__path__ = extend_path(__path__, __name__)
