"""Recognizes allocation failures, for which each native library has its own exception type."""

import errno
import re

OUT_OF_MEMORY_MESSAGE = "out of memory"
_ALLOCATION_FAILURE = re.compile(
    r"bad[_ ]alloc|out of memory|insufficient memory"
    r"|(failed to|cannot|can't|unable to) allocate|can't start new thread",
    re.IGNORECASE,
)
"""Matches the messages of OpenCV, OpenVINO, ONNX Runtime, PyTorch, GDAL and `threading`."""


def is_out_of_memory(error: BaseException) -> bool:
    """Returns True if `error` reports a failed allocation."""
    if isinstance(error, OSError):
        return error.errno == errno.ENOMEM
    return isinstance(error, MemoryError) or bool(_ALLOCATION_FAILURE.search(str(error)))
