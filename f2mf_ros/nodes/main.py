"""The life of a node's process: `python -m f2mf_ros.nodes.main EXECUTABLE [--ros-args ...]`."""

import gc
import logging
import os
import signal
import sys
import threading
from typing import Any

from f2mf_ros.errors import F2MFError
from f2mf_ros.system.dds import use_our_profile
from f2mf_ros.system.memory import keep_freed_memory

EXIT_WITHIN_S = 2.0
BAD_SETTINGS = 2  # the exit status when trying again would not help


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


def _stop_on_signals() -> threading.Event:
    stop = threading.Event()

    def handle(*_: Any) -> None:
        stop.set()
        threading.Timer(EXIT_WITHIN_S, os._exit, [0]).start()  # for a process that is loading, or stuck

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, handle)
    return stop


def run(executable: str, stop: threading.Event) -> int:
    import rclpy
    from rclpy.executors import SingleThreadedExecutor
    from rclpy.signals import SignalHandlerOptions

    from f2mf_ros.nodes.assembly import EXECUTABLES

    logger = rclpy.logging.get_logger(executable)
    logging.getLogger("f2mf_ros").addHandler(RosLog(logger))
    logging.getLogger("f2mf_ros").setLevel(logging.INFO)
    try:
        rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
        nodes = EXECUTABLES[executable]()
        for node in nodes:
            node.start()
    except (F2MFError, RuntimeError) as error:  # rcl raises the second for arguments or a file that it cannot parse
        logger.error(" ".join(str(error).split()))
        return BAD_SETTINGS
    executor = SingleThreadedExecutor()
    for node in nodes:
        executor.add_node(node)
    gc.freeze()  # A full collection would walk all that torch imported, and hold up a frame.
    logger.info("ready")
    while not stop.is_set():
        try:
            executor.spin_once(0.2)
        except Exception as error:  # such as a message whose text is not UTF-8
            nodes[-1].report(f"dropped a message: {type(error).__name__}: {error}", error=True)
    for node in nodes:
        node.trigger_shutdown()
    executor.shutdown()
    for node in nodes:
        node.destroy_node()
    rclpy.shutdown()
    return 0


def main() -> None:
    stop = _stop_on_signals()
    keep_freed_memory()
    use_our_profile()
    try:
        status = run(sys.argv[1], stop)
    except ImportError as error:
        print(
            f"{sys.argv[1]}: {error}, in {sys.executable}: install the requirements there, or set F2MF_PYTHON",
            file=sys.stderr,
        )
        status = BAD_SETTINGS
    sys.stderr.flush()
    os._exit(status)  # A worker may be inside torch, which does not survive the interpreter's shutdown.


if __name__ == "__main__":
    main()
