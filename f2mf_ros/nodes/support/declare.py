"""Declaring a node's parameters to ROS, and checking their values."""

from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any, TypeVar

from pydantic import ValidationError
from rcl_interfaces.msg import FloatingPointRange, IntegerRange, ParameterDescriptor
from rclpy.node import Node
from rclpy.parameter import Parameter

from f2mf_ros.errors import F2MFError
from f2mf_ros.nodes.support.parameters import FIELDS, Parameters, limits

P = TypeVar("P", bound=Parameters)


def given_values(node: Node) -> dict[str, Any]:
    """What the command line and parameter files set for `node`. rclpy has no public way to ask."""
    return {name: plain(parameter) for name, parameter in node._parameter_overrides.items()}


def plain(parameter: Parameter) -> Any:
    value = parameter.value
    return value.tolist() if hasattr(value, "tolist") else value


def validated(schema: type[P], values: Mapping[str, Any]) -> P:
    try:
        return schema.model_validate(values)
    except ValidationError as error:
        problem = error.errors()[0]
        name = str(problem["loc"][0])
        raise F2MFError(f"the parameter {name} cannot be {values[name]!r}: {problem['msg']}") from error


def declare(node: Node, schema: type[P]) -> P:
    """A name that none of our nodes knows may be for other packages' nodes, unless it is nearly one of ours."""
    given = given_values(node)
    for name in given:
        if name not in FIELDS and not node.has_parameter(name) and not name.startswith("qos_overrides."):
            if close := get_close_matches(name, [*FIELDS, "use_sim_time"], 1, cutoff=0.75):
                raise F2MFError(f"there is no parameter {name}; did you mean {close[0]}?")
            node.get_logger().warning(f"there is no parameter {name}, so it has no effect here")
    values = validated(schema, given)
    for name, value in values.model_dump().items():
        # Dynamic typing lets 30 stand for 30.0. The schema checks the type.
        descriptor = ParameterDescriptor(description=FIELDS[name].description, dynamic_typing=True)
        if (bounds := limits(name)) and isinstance(value, float):
            descriptor.floating_point_range = [
                FloatingPointRange(from_value=float(bounds[0]), to_value=float(bounds[1]))
            ]
        elif bounds:
            descriptor.integer_range = [IntegerRange(from_value=bounds[0], to_value=bounds[1])]
        node.declare_parameter(name, value, descriptor, ignore_override=True)
    return values
