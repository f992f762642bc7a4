"""What all our nodes share: the lifecycle, checked parameters, throttled reports and diagnostics."""

import re
import threading
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rcl_interfaces.msg import SetParametersResult
from rclpy.clock import Clock, ClockType
from rclpy.lifecycle import LifecycleNode, TransitionCallbackReturn
from rclpy.parameter import Parameter

from f2mf_ros.errors import F2MFError
from f2mf_ros.nodes.declare import declare, plain, validated
from f2mf_ros.nodes.health import Health, State
from f2mf_ros.nodes.parameters import LIVE, NodeParameters
from f2mf_ros.system.logs import Throttle

P = TypeVar("P", bound=NodeParameters)

LEVELS = {State.FINE: DiagnosticStatus.OK, State.NO_INPUT: DiagnosticStatus.ERROR, State.FAILED: DiagnosticStatus.ERROR}


def every(node: Any, seconds: float, callback: Callable[[], None]) -> Any:
    """A timer on the steady clock, which runs whatever /clock does."""
    return node.create_timer(seconds, callback, clock=Clock(clock_type=ClockType.STEADY_TIME))


class BaseNode(LifecycleNode, Generic[P]):
    """A subclass builds its resources in `open`, frees them in `close`, and works only while `active`."""

    def __init__(self, name: str, schema: type[P], **options: Any) -> None:
        super().__init__(name, **options)
        self.settings = declare(self, schema)
        self.health = Health()
        self.configured = self.active = self._reported = False
        self.hardware = ""
        self.outputs_lock = threading.RLock()  # held to publish from another thread, and to destroy publishers
        self._failure = ""
        self._throttle = Throttle()
        self._diagnostics = self.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self.add_on_set_parameters_callback(self._set_parameters)
        every(self, 1.0, self._publish_diagnostics)

    def open(self) -> None:
        raise NotImplementedError

    def close(self) -> None:
        raise NotImplementedError

    def state(self) -> tuple[State, str]:
        """While active: the state and its cause."""
        raise NotImplementedError

    def warnings(self) -> list[str]:
        """What is amiss besides the state."""
        return []

    def values(self) -> dict[str, str]:
        return self.health.values()

    def apply(self, settings: P) -> None:
        """Takes up new values of the live parameters, or raises F2MFError."""

    def start(self) -> None:
        if self.settings.autostart:
            if self.trigger_configure() != TransitionCallbackReturn.SUCCESS:
                raise F2MFError(self._failure)
            self.trigger_activate()

    def report(self, text: str, error: bool = False) -> None:
        """Logs once in a while for each kind of text. Texts that differ only in numbers are of one kind."""
        if not self._throttle.allows(re.sub(r"[-\d.]+", "", text)):
            return
        if error:
            self.get_logger().error(text)
        else:
            self.get_logger().warning(text)

    def on_configure(self, state: Any) -> Any:
        try:
            self.open()
        except Exception as error:  # rclpy would swallow it
            self._failure = str(error) if isinstance(error, F2MFError) else f"{type(error).__name__}: {error}"
            if self.executor:  # Before the node spins, `start` raises it.
                self.get_logger().error(self._failure)
            return TransitionCallbackReturn.FAILURE
        self.configured, self._failure = True, ""
        return TransitionCallbackReturn.SUCCESS

    def on_activate(self, state: Any) -> Any:
        self.active = True
        return TransitionCallbackReturn.SUCCESS

    def on_deactivate(self, state: Any) -> Any:
        with self.outputs_lock:
            self.active = False
        return TransitionCallbackReturn.SUCCESS

    def on_cleanup(self, state: Any) -> Any:
        with self.outputs_lock:
            self.active = False
            if self.configured:
                self.configured = False
                self.close()
        return TransitionCallbackReturn.SUCCESS

    on_shutdown = on_cleanup

    def _set_parameters(self, parameters: list[Parameter]) -> SetParametersResult:
        current = self.settings.model_dump()
        try:
            settings = validated(
                type(self.settings), current | {p.name: plain(p) for p in parameters if p.name in current}
            )
            changed = {name for name, value in settings.model_dump().items() if value != current[name]}
            if self.configured and (fixed := changed - set(LIVE)):
                raise F2MFError(f"{min(fixed)} can only be changed while the node is unconfigured")
            if self.configured and changed:
                self.apply(settings)
        except F2MFError as error:
            return SetParametersResult(successful=False, reason=str(error))
        self.settings = settings
        return SetParametersResult(successful=True)

    def _publish_diagnostics(self) -> None:
        warnings = []
        if self.active:
            (state, cause), warnings = self.state(), self.warnings()
        else:
            state, cause = (State.FAILED, self._failure) if self._failure else (State.INACTIVE, "")
        level = LEVELS.get(state, DiagnosticStatus.WARN)
        for warning in warnings:
            level = max(level, DiagnosticStatus.WARN)
            self.report(warning)
        if cause and self.active and state is not State.WARMING_UP and (self._reported or state is State.FAILED):
            self.report(cause, error=state is State.FAILED)
        self._reported = True  # The first status is due as the node starts to spin, before any input can have come.
        values = {"state": state.value, "device": self.hardware} | self.values()
        status = DiagnosticStatus(
            level=level,
            name=f"f2mf: {self.get_fully_qualified_name()}",
            message="; ".join([f"{state.value}: {cause}" if cause else state.value, *warnings]),
            hardware_id=self.hardware,
            values=[KeyValue(key=key, value=value) for key, value in values.items()],
        )
        array = DiagnosticArray(status=[status])
        array.header.stamp = self.get_clock().now().to_msg()
        self._diagnostics.publish(array)
