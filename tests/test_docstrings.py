"""`help(fw.NAME)` is the reference: a real signature, every parameter, and an example that runs."""

import doctest
import inspect
import re

import pytest

import forwhom as fw
from forwhom.core.flags import SWITCHES, naming_flags
from forwhom.files.reading import Reading
from forwhom.study.emulate_options import EmulateOptions
from forwhom.study.hazard_options import HazardOptions
from forwhom.study.options import AnalyzeOptions
from forwhom.study.predict_options import PredictOptions
from forwhom.study.scan_options import ScanOptions
from forwhom.study.timeline_options import TimelineOptions

PUBLIC = {name: getattr(fw, name) for name in fw.__all__}
CALLED = [name for name, each in PUBLIC.items() if not name.endswith(("Error", "Warning"))]
OPTIONS = {
    "analyze": AnalyzeOptions,
    "analyze_hazard": HazardOptions,
    "describe": Reading,
    "emulate": EmulateOptions,
    "predict": PredictOptions,
    "read_table": Reading,
    "scan": ScanOptions,
    "timeline": TimelineOptions,
}


def documented(docstring):
    """The names in a numpydoc Parameters section."""
    section = re.search(r"^Parameters\n-+\n(.*?)(?=^\w+\n---|\Z)", docstring, re.M | re.S)
    entries = re.findall(r"^(\w[\w, ]*?)(?: : .+)?\n    \S", section[1] if section else "", re.M)
    return {name.strip() for entry in entries for name in entry.split(",")}


@pytest.mark.parametrize("name", CALLED)
def test_every_parameter_is_named_and_documented(name):
    parameters = inspect.signature(PUBLIC[name]).parameters.values()
    assert not [each for each in parameters if each.kind in (each.VAR_KEYWORD, each.VAR_POSITIONAL)]
    assert documented(PUBLIC[name].__doc__) == {each.name for each in parameters}


@pytest.mark.parametrize("name", PUBLIC)
def test_its_example_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    _, heading, text = PUBLIC[name].__doc__.partition("\nExamples\n--------\n")
    example = doctest.DocTestParser().get_doctest(text, {"fw": fw}, name, None, 0)
    assert heading and example.examples
    with naming_flags(False):
        assert not doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(example).failed


@pytest.mark.parametrize("name", OPTIONS)
def test_a_signature_is_its_commands_options(name):
    parameters, fields = inspect.signature(PUBLIC[name]).parameters, OPTIONS[name].model_fields
    for option, field in fields.items():
        assert (parameters[option].default is inspect.Parameter.empty) == field.is_required()
        assert field.annotation is not bool or option.replace("_", "-") in SWITCHES
    assert " --" not in PUBLIC[name].__doc__
