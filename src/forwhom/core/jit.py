"""The one way to compile a kernel.

numba checks only a kernel's own file when it reuses its cache, so a kernel's compiled callees
and constants must live in that same file.
"""

from collections.abc import Callable
from typing import Any

import numba


def kernel(function: Callable[..., Any], **extra: Any) -> Any:
    """Compile a serial loop that releases the GIL. Threads come from the parallel map."""
    options: dict[str, Any] = {"nogil": True, "fastmath": False, "error_model": "numpy", **extra}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:
        # No folder is writable. Caches are pickles, so a shared temporary folder is not safe.
        return numba.njit(**options)(function)


def lean_kernel(function: Callable[..., Any]) -> Any:
    """A kernel that allocates nothing, and so is spared counting references to its arrays.

    That counting is atomic, and outweighs the work of a small function that is called often.
    """
    return kernel(function, _nrt=False)
