"""The errors and warnings that forwhom raises on purpose. Their messages may name flags."""

from forwhom.core.flags import worded


class ForwhomError(Exception):
    """The root of forwhom's own errors.

    Examples
    --------
    >>> issubclass(fw.InputError, fw.ForwhomError)
    True
    """

    def __str__(self) -> str:
        return worded(super().__str__())


class InputError(ForwhomError, ValueError):
    """A fault in the data or the options. The message names the cause and the remedy.

    Examples
    --------
    >>> try:
    ...     fw.load("absent.fw")
    ... except fw.InputError as error:
    ...     print(error)
    There is no model file absent.fw. Check its name and folder.
    """


class ForwhomWarning(UserWarning):
    """The result is usable, but may not mean what the caller expects.

    Examples
    --------
    >>> import warnings
    >>> with warnings.catch_warnings(action="error", category=fw.ForwhomWarning):
    ...     pass  # here, any such doubt stops the program
    """

    def __str__(self) -> str:
        return worded(super().__str__())
