"""Ending a command as cleanly on a signal as on Ctrl-C."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager

# As sent by kill, timeout, docker stop and torchrun, and by a terminal that closes.
ENDING_SIGNALS = (signal.SIGTERM, signal.SIGHUP)


@contextmanager
def unwinding_on_signals() -> Iterator[None]:
    """By default these signals end Python on the spot, which leaves scratch files and half an output behind."""
    ours = [number for number in ENDING_SIGNALS if signal.getsignal(number) == signal.SIG_DFL]  # nohup's stays

    def unwind(number: int, _frame: object) -> None:
        for other in ours:
            signal.signal(other, signal.SIG_IGN)  # A second signal must not cut the cleaning short.
        raise SystemExit(128 + number)

    for number in ours:
        signal.signal(number, unwind)
    try:
        yield
    finally:
        for number in ours:
            signal.signal(number, signal.SIG_DFL)
