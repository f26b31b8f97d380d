"""The errors and warnings that forwhom raises on purpose."""


class ForwhomError(Exception):
    """The root of forwhom's own errors."""


class InputError(ForwhomError, ValueError):
    """A fault in the data or the options. The message names the cause and the remedy."""


class ForwhomWarning(UserWarning):
    """The result is usable, but may not mean what the caller expects."""
