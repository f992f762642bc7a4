"""The life of a node's process: `python -m f2mf_ros.nodes.main EXECUTABLE [--ros-args ...]`."""

import gc
import logging
import os
import signal
import sys
import threading
import traceback
from collections.abc import Sequence
from enum import IntEnum
from typing import Any, NoReturn

from f2mf_ros.errors import F2MFError
from f2mf_ros.system.dds import prepare_ros
from f2mf_ros.system.memory import keep_freed_memory

STOP_WITHIN_S = 4.5  # Launch sends a second signal after 5 s.


class Exit(IntEnum):
    STOPPED = 0
    FAILED = 1  # launch starts the process again
    BAD_SETTINGS = 2  # trying again would not help, so the launch ends
    HUNG = 3


class RosLog(logging.Handler):
    """Passes on what the ROS-free code logs."""

    def __init__(self, logger: Any) -> None:
        super().__init__()
        self._logger = logger

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:
            self._logger.warning(record.getMessage())
        else:
            self._logger.info(record.getMessage())


def _exit(status: Exit, message: str = "") -> NoReturn:
    """At once: a thread may be inside torch, which does not survive the interpreter's shutdown."""
    if message:
        print(f"{sys.argv[1]}: {message}", file=sys.stderr)
    sys.stderr.flush()
    os._exit(status)


def _on_signals(handler: Any) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: handler())


def set_up(executable: str, command_line: Sequence[str]) -> list[Any]:
    """Initialises ROS, and gives the executable's nodes."""
    import rclpy
    from rclpy.signals import SignalHandlerOptions

    from f2mf_ros.nodes.executables import create_nodes
    from f2mf_ros.nodes.support.parameter_files import mended_arguments

    logging.getLogger("f2mf_ros").addHandler(RosLog(rclpy.logging.get_logger(executable)))
    logging.getLogger("f2mf_ros").setLevel(logging.INFO)
    with mended_arguments(command_line) as arguments:
        try:
            rclpy.init(args=arguments, signal_handler_options=SignalHandlerOptions.NO)
        except RuntimeError as error:  # arguments or a file that rcl cannot parse
            raise F2MFError(" ".join(str(error).split())) from error
        return create_nodes(executable, arguments)


def spin(nodes: Sequence[Any]) -> Exit:
    """Until a signal comes, or a node gives up."""
    import rclpy
    from rclpy.executors import SingleThreadedExecutor

    stopping = threading.Event()

    def stop() -> None:
        stopping.set()
        threading.Timer(STOP_WITHIN_S, _exit, [Exit.HUNG, f"did not stop within {STOP_WITHIN_S} s"]).start()

    _on_signals(stop)
    executor = SingleThreadedExecutor()
    for node in nodes:
        executor.add_node(node)
    gc.freeze()  # A full collection would walk all that torch imported, and hold up a frame.
    rclpy.logging.get_logger(sys.argv[1]).info("ready")
    failed = None
    while not stopping.is_set():
        try:
            executor.spin_once(0.2)
        except Exception as error:  # such as a message whose text is not UTF-8
            nodes[-1].report(f"dropped a message: {type(error).__name__}: {error}", error=True)
        if failed := next((node for node in nodes if node.fatal_error), None):
            failed.publish_diagnostics()
            stop()
    for node in nodes:
        node.trigger_shutdown()
    executor.shutdown()
    for node in nodes:
        node.destroy_node()
    rclpy.shutdown()
    return Exit.FAILED if failed else Exit.STOPPED


def main() -> None:
    _on_signals(lambda: _exit(Exit.STOPPED))  # While it loads, there is nothing to finish.
    keep_freed_memory()
    try:
        prepare_ros()
        nodes = set_up(sys.argv[1], sys.argv)
        for node in nodes:
            if node.settings.autostart:
                node.start()
        _exit(spin(nodes))
    except F2MFError as error:
        _exit(Exit.BAD_SETTINGS, str(error))
    except ImportError as error:
        _exit(Exit.BAD_SETTINGS, f"{error}, in {sys.executable}: install the requirements there, or set F2MF_PYTHON")
    except Exception:  # such as a GPU that is out of memory for now
        traceback.print_exc()
        _exit(Exit.FAILED)


if __name__ == "__main__":
    main()
