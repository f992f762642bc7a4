"""The base class of all our nodes: the lifecycle, checked parameters, throttled reports and diagnostics."""

import re
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, Generic, Protocol, TypeVar

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rcl_interfaces.msg import SetParametersResult
from rclpy.clock import Clock, ClockType
from rclpy.lifecycle import LifecycleNode, TransitionCallbackReturn
from rclpy.parameter import Parameter

from f2mf_ros.errors import F2MFError
from f2mf_ros.nodes.support.declare import declare, plain, validated
from f2mf_ros.nodes.support.health import Health, State, Status
from f2mf_ros.nodes.support.parameters import LIVE, NodeParameters
from f2mf_ros.system.logs import Throttle


class Closable(Protocol):
    def close(self) -> None: ...


P = TypeVar("P", bound=NodeParameters)
Part = TypeVar("Part", bound=Closable)

DISCOVERY_S = 1.5  # DDS takes this long to find what is there
LEVELS = {State.FINE: DiagnosticStatus.OK, State.NO_INPUT: DiagnosticStatus.ERROR, State.FAILED: DiagnosticStatus.ERROR}


def every(node: Any, seconds: float, callback: Callable[[], None]) -> Any:
    """A timer on the steady clock, which runs whatever /clock does."""
    return node.create_timer(seconds, callback, clock=Clock(clock_type=ClockType.STEADY_TIME))


def status_name(node: str) -> str:
    """What the node of this full name is called on /diagnostics."""
    return f"f2mf: {node}"


def describe_error(error: Exception) -> str:
    return str(error) if isinstance(error, F2MFError) else f"{type(error).__name__}: {error}".partition("\n")[0]


class BaseNode(LifecycleNode, Generic[P]):
    """A subclass builds its parts in `open`, hands each to `own`, and works only while `active`."""

    def __init__(self, name: str, schema: type[P], **options: Any) -> None:
        super().__init__(name, **options)
        self.settings = declare(self, schema)
        self.health = Health()
        self.configured = self.active = self._has_reported = False
        self.hardware = ""
        self.fault = ""  # why the latest picture was of no use
        self.fatal_error = ""  # once set, the process ends, and launch starts it again
        self._configure_error: Exception | None = None
        self._parts = ExitStack()
        self._throttle = Throttle()
        self._diagnostics = self.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self._status_changed = self.create_guard_condition(self.publish_diagnostics)
        self.add_on_set_parameters_callback(self._change_settings)
        every(self, 1.0, self.publish_diagnostics)

    def open(self) -> None:
        raise NotImplementedError

    def release(self) -> None:
        """Lets go of what is large and is not a part, after the parts have been closed."""

    def status(self) -> Status:
        """Asked only while the node is active."""
        raise NotImplementedError

    def warnings(self) -> list[str]:
        """What is amiss besides the status. Empty entries are left out."""
        return []

    def values(self) -> dict[str, str]:
        """Further keys for the diagnostics. Asked only while the node is active."""
        return {}

    def apply(self, settings: P) -> None:
        """Takes up new values of the live parameters, or raises F2MFError."""

    def own(self, part: Part) -> Part:
        """The part is closed when the node is cleaned up, before the parts that came before it."""
        self._parts.callback(part.close)
        return part

    def start(self) -> None:
        """Configures and activates the node, as a lifecycle manager would, or raises the cause."""
        self.trigger_configure()
        if self._configure_error:
            raise self._configure_error
        self.trigger_activate()

    def report(self, text: str, error: bool = False) -> None:
        """Logs once in a while for each kind of text. Texts that differ only in numbers are of one kind."""
        if not self._throttle.allows(re.sub(r"[-\d.]+", "", text)):
            return
        if error:
            self.get_logger().error(text)
        else:
            self.get_logger().warning(text)

    def reject(self, error: Exception) -> None:
        """Counts and reports a frame that gave no result."""
        self.health.counts["frames_rejected"] += 1
        self.health.note("rejected", f"dropped a frame: {describe_error(error)}")
        self.report(self.health.recent("rejected"), error=True)

    def give_up(self, cause: str) -> None:
        self.fatal_error = f"{cause}, so this process ends"

    def set_fault(self, fault: str | None) -> None:
        """From any thread. A fault's beginning and end are published at once, not when the second is over."""
        before, self.fault = self.fault, fault or ""
        if bool(before) != bool(fault):
            self._status_changed.trigger()

    def on_configure(self, state: Any) -> Any:
        try:
            self.open()
        except Exception as error:  # rclpy would swallow it
            self._parts.close()
            self._configure_error = error
            if self.executor:  # Before the node spins, `start` raises it.
                self.get_logger().error(describe_error(error))
            return TransitionCallbackReturn.FAILURE
        self.configured, self._configure_error = True, None
        return TransitionCallbackReturn.SUCCESS

    def on_activate(self, state: Any) -> Any:
        self.active = True
        return TransitionCallbackReturn.SUCCESS

    def on_deactivate(self, state: Any) -> Any:
        self.active = False
        return TransitionCallbackReturn.SUCCESS

    def on_cleanup(self, state: Any) -> Any:
        self.active, self.fault = False, ""
        if self.configured:
            self.configured = False
            self._parts.close()
            self.release()
        return TransitionCallbackReturn.SUCCESS

    on_shutdown = on_cleanup

    def _change_settings(self, parameters: list[Parameter]) -> SetParametersResult:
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

    def _assess(self) -> tuple[Status, list[str]]:
        """The status and the warnings."""
        if self.fatal_error:
            return Status(State.FAILED, self.fatal_error), []
        if self._configure_error:
            return Status(State.FAILED, describe_error(self._configure_error)), []
        if not self.active:
            return Status(State.INACTIVE), []
        status, rejected = self.status(), self.health.recent("rejected")
        if rejected and not self.health.has_output and status.state is not State.FAILED:
            status, rejected = Status(State.FAILED, rejected), ""
        return status, list(filter(None, [rejected, *self.warnings()]))

    def publish_diagnostics(self) -> None:
        (state, cause), warnings = self._assess()
        level = LEVELS.get(state, DiagnosticStatus.WARN)
        for warning in warnings:
            level = max(level, DiagnosticStatus.WARN)
            self.report(warning)
        if cause and self.active and state is not State.WARMING_UP and (self._has_reported or state is State.FAILED):
            self.report(cause, error=state is State.FAILED)
        self._has_reported = True  # The first status is due as the node starts to spin, before any input can have come.
        values = {"state": state.value, "device": self.hardware} | self.health.values()
        values |= self.values() if self.active else {}
        status = DiagnosticStatus(
            level=level,
            name=status_name(self.get_fully_qualified_name()),
            message="; ".join([f"{state.value}: {cause}" if cause else state.value, *warnings]),
            hardware_id=self.hardware,
            values=[KeyValue(key=key, value=value) for key, value in values.items()],
        )
        array = DiagnosticArray(status=[status])
        array.header.stamp = self.get_clock().now().to_msg()
        self._diagnostics.publish(array)
