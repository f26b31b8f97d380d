import pytest

from forwhom.core.errors import ForwhomWarning, InputError
from forwhom.core.questions import ask, asking, note, noting


def test_a_question_alone_raises_at_once():
    with pytest.raises(InputError, match=r"^Is 9 a code\?$"):
        ask("Is 9 a code?")


def test_questions_are_asked_together_once_each_and_before_an_error():
    with pytest.raises(InputError) as raised, asking():
        ask("Is 9 a code?")
        with asking():
            ask("Is 9 a code?")
            ask("Are the rows copies?")
        raise InputError("Too few events.")
    assert str(raised.value).split("\n\n")[1:] == [
        "1. Is 9 a code?",
        "2. Are the rows copies?",
        "3. Too few events.",
    ]


def test_notes_reach_every_block_around_them_and_are_otherwise_warnings():
    with noting() as outer:
        note("First.")
        with noting() as inner:
            note("Second.")
            note("Second.")
    assert (outer, inner) == (["First.", "Second."], ["Second."])
    with pytest.warns(ForwhomWarning, match="Third"):
        note("Third.")
