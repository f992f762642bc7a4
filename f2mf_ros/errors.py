"""The errors and faults that users are meant to read."""


class F2MFError(ValueError):
    """Bad input or a bad setting. Its message is one line that names the cause."""

    def __init__(self, message: str) -> None:
        super().__init__(" ".join(line.strip() for line in message.splitlines()))


class ModelError(F2MFError):
    """A network gave no usable result for a frame."""


class Fault(str):
    """Why a frame is of no use, as one line. Unlike an error, it passes by itself when good frames come again."""

    kind: str  # one word for the cause: blind, covered, frosted, noise, frozen, mixed or labels

    def __new__(cls, kind: str, message: str) -> "Fault":
        fault = super().__new__(cls, message)
        fault.kind = kind
        return fault

    def __getnewargs__(self) -> tuple[str, str]:  # type: ignore[override]
        return self.kind, str(self)
