"""The error that users are meant to read."""


class F2MFError(ValueError):
    """Bad input or a bad setting. Its message is one line that names the cause."""

    def __init__(self, message: str) -> None:
        super().__init__(" ".join(line.strip() for line in message.splitlines()))


class ModelError(F2MFError):
    """A network gave no usable result for a frame."""
