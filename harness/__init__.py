"""A build matrix and reproduction harness for GGUF inference engines."""

from harness.compat.archlist import ArchList
from harness.errors import HarnessError, InputError

__version__ = "0.1.0"
__all__ = ["ArchList", "HarnessError", "InputError", "__version__"]
