from harness.errors import HarnessError
from harness.vocabulary import FailureClass


class ModelError(HarnessError):
    """The model file is at fault, so no engine is blamed."""

    def __init__(self, message: str, failure_class: FailureClass = "model-corrupt") -> None:
        super().__init__(message)
        self.failure_class = failure_class
