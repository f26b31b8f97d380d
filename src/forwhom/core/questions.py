"""Questions that stop a study before it is fitted, and notes on what was assumed instead.

Ask where a table probably does not mean what the options say. Where the right reading is clear,
take it and leave a note. Call both from the thread that runs the study, not from a worker.
"""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from forwhom.core.errors import ForwhomWarning, InputError

_questions: ContextVar[list[str] | None] = ContextVar("questions", default=None)
_notebooks: ContextVar[tuple[list[str], ...]] = ContextVar("notebooks", default=())


def ask(question: str) -> None:
    """Name the column, the values, and the option that answers the question either way.

    Inside `asking` this returns, so carry on with the likelier answer. Elsewhere it raises.
    """
    if (questions := _questions.get()) is None:
        raise InputError(question)
    if question not in questions:
        questions.append(question)


@contextmanager
def asking() -> Iterator[None]:
    """Hold the block's questions until it ends, and raise them as one `InputError`.

    An error that cuts the block short is listed last, since an answer may cure it. Blocks may
    nest, and then the outermost raises.
    """
    if _questions.get() is not None:
        yield
        return
    questions: list[str] = []
    with _questions.set(questions):
        try:
            yield
        except InputError as error:
            if not questions:
                raise
            ask(str(error))
    if len(questions) == 1:
        raise InputError(questions[0])
    if questions:
        numbered = [f"{k}. {text}" for k, text in enumerate(questions, start=1)]
        heading = f"{len(questions)} things need settling. Nothing has been fitted."
        raise InputError("\n\n".join([heading, *numbered]))


def note(text: str, warn: bool = True) -> None:
    """Say what was converted or assumed: in a study's report and summary, or else as a warning.

    Reports are shared, so the text must hold no small count and nobody's own value. Without
    `warn`, it is for studies alone.
    """
    notebooks = _notebooks.get()
    if warn and not notebooks:
        warnings.warn(text, ForwhomWarning, stacklevel=3)
    for notes in notebooks:
        if text not in notes:
            notes.append(text)


@contextmanager
def noting() -> Iterator[list[str]]:
    """Gather the block's notes. Any block around this one gets them too."""
    notes: list[str] = []
    with _notebooks.set((*_notebooks.get(), notes)):
        yield notes
