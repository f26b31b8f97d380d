"""In Python, a message names arguments. In the command, it names flags."""

import pickle

import pandas as pd
import pytest

import forwhom as fw
from forwhom.cli import main
from forwhom.core.flags import naming_flags


@pytest.fixture(autouse=True)
def messages_as_written():
    with naming_flags(False):
        yield


@pytest.mark.parametrize(
    ("written", "in_python"),
    [
        ("Use --horizon 2.5, or another.", "Use horizon=2.5, or another."),
        ("--horizon needs --time, the column.", "horizon= needs time=, the column."),
        ("Check --event and --min-cell.", "Check event= and min_cell=."),
        ("Add --dose if so, or --exclude age.", "Add dose=True if so, or exclude='age'."),
        ("Try --recode 'crp:<5=2.5', or --missing=-9.", "Try recode='crp:<5=2.5', or missing=-9."),
        ("With --decimal , or --decimal .", "With decimal=',' or decimal='.'"),
        ("Add --missing age=99 (or --event 01).", "Add missing='age=99' (or event='01')."),
        ("Write --interactions a:b,a:time.", "Write interactions='a:b,a:time'."),
        ("Use --id is_new or --save-model.", "Use id='is_new' or --save-model."),
        ("The values '--', '--x' and a--b.", "The values '--', '--x' and a--b."),
    ],
)
def test_rewording(written, in_python):
    for kind in (fw.InputError, fw.ForwhomWarning):
        assert str(kind(written)) == in_python
        with naming_flags():
            assert str(pickle.loads(pickle.dumps(kind(written)))) == written


def test_the_same_fault_in_both(tmp_path, capsys):
    pd.DataFrame({"a": [1, 2]}).to_csv(file := tmp_path / "people.csv")
    with pytest.raises(fw.InputError, match="header_row= cannot be 0"):
        fw.describe(file, header_row=0)
    assert main(["describe", str(file), "--header-row", "0"]) == 2
    assert "--header-row cannot be 0" in capsys.readouterr().err
