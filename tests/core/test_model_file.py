"""A saved model answers as it did, holds no patient, and runs no code."""

import io
import json
import os
import zipfile
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import skops.io
from sklearn.ensemble import RandomForestRegressor
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, PolynomialFeatures, StandardScaler
from sklearn.svm import SVR
from stored.models.make import COVARIATES, KINDS, RARE, answers, new_people, people

import forwhom as fw
from forwhom.core import migrations, model_file, stored_types
from forwhom.core.errors import InputError

STORED = Path(__file__).parents[1] / "stored" / "models"
N = 311  # no model has another reason to hold this many of anything
TABLE, NEW = people(N), people(40, seed=1)
X, Y, W = TABLE[COVARIATES], TABLE["change"], TABLE["treated"]


@cache
def fitted(kind):
    return KINDS[kind](TABLE)


def members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def lengths(content):
    """The dimensions of every array and list in a zip, and in the zips within it."""

    def in_json(value):
        if isinstance(value, list | dict):
            yield from (len(value), len(value) - 1)
            for each in value.values() if isinstance(value, dict) else value:
                yield from in_json(each)

    for name, member in members(io.BytesIO(content)).items():
        if name.endswith(".npy"):
            yield from np.load(io.BytesIO(member)).shape
        elif name.endswith(".skops"):
            yield from lengths(member)
        elif name.endswith(".json"):
            yield from in_json(json.loads(member))


@pytest.fixture
def path(tmp_path):
    fw.save(fitted("causal_forest"), tmp_path / "model.fw")
    return tmp_path / "model.fw"


def rewrite(path, change, checksum=True):
    found = members(path)
    found["forwhom.json"] = change(found["forwhom.json"].decode())
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in found.items():
            if name != "checksum" or not checksum:
                archive.writestr(name, content)
        if checksum:
            archive.writestr("checksum", model_file._checksum(archive))


@pytest.mark.parametrize("kind", KINDS)
def test_answers_are_identical_after_loading_and_no_row_is_kept(kind, tmp_path):
    model, path = fitted(kind), tmp_path / "model.fw"
    fw.save(model, path)
    loaded = fw.load(path)
    for name, each in {"before.csv": model, "after.csv": loaded}.items():
        fw.predict(each, NEW, tmp_path / name)
    assert (tmp_path / "before.csv").read_bytes() == (tmp_path / "after.csv").read_bytes()
    assert repr(loaded) == repr(model)
    assert N not in set(lengths(path.read_bytes()))


@pytest.mark.parametrize("file", sorted(STORED.glob("*[0-9]/*.fw")), ids=lambda file: file.stem)
def test_the_files_of_earlier_versions_give_their_answers(file, tmp_path):
    fw.predict(file, file.with_name("new.csv"), tmp_path / "now.csv")
    now, then = pd.read_csv(tmp_path / "now.csv"), pd.read_csv(file.with_suffix(".csv"))
    pd.testing.assert_frame_equal(now[list(then)], then, rtol=1e-6)


@pytest.mark.parametrize("file", sorted(STORED.glob("*-rare/*.fw")), ids=lambda file: file.stem)
def test_rarer_models_of_earlier_versions_give_their_answers_and_can_be_saved_anew(file, tmp_path):
    fw.save(fw.load(file), tmp_path / "anew.fw")
    for each in (file, tmp_path / "anew.fw"):
        now = answers(fw.load(each), new_people(file.stem))
        then = pd.read_csv(file.with_suffix(".csv"))
        pd.testing.assert_frame_equal(now[list(then)], then, rtol=1e-9, check_dtype=False)


def test_a_file_of_each_kind_is_stored():
    assert {file.stem for file in STORED.glob("*/*.fw")} >= {*KINDS, *RARE}


def test_every_tag_has_its_class_and_every_stored_class_its_tag():
    for tag in stored_types.PLACES:
        assert stored_types.tag_of(stored_types.class_of(tag)) == tag
    for file in STORED.glob("*/*.fw"):
        objects = migrations.from_format_1(json.loads(members(file)["forwhom.json"])["objects"])
        assert any(each[0] == "namespace" for each in objects) == (file.stem == "attached_results")


def test_our_booster_is_migrated_without_scikit_learns_classes(monkeypatch, tmp_path):
    monkeypatch.delattr(skops.io, "loads")
    fw.save(fw.load(STORED / "0.1" / "stack.fw"), tmp_path / "stack.fw")
    found = members(tmp_path / "stack.fw")
    assert not any(name.endswith(".skops") for name in found)
    assert b"BoostedTrees" in found["forwhom.json"]
    assert b"forwhom." not in found["forwhom.json"]


def test_a_step_applies_only_to_files_from_before_it(path, monkeypatch):
    steps = [*migrations.STEPS.get("CausalForest", []), migrations.renamed(min_leaf="leaf")]
    monkeypatch.setitem(migrations.STEPS, "CausalForest", steps)
    assert fw.load(path).leaf == 5
    fw.save(fitted("causal_forest"), path)
    assert not hasattr(fw.load(path), "leaf")
    monkeypatch.undo()
    with pytest.raises(InputError, match="newer forwhom"):
        fw.load(path)


@pytest.mark.parametrize("kind", ["dr_learner", "policy_tree", "regression_forest", "hazard"])
def test_a_lost_attribute_is_an_error_on_loading_or_does_no_harm(kind, tmp_path):
    path, original = tmp_path / "model.fw", STORED / "0.1" / f"{kind}.fw"
    index = json.loads(members(original)["forwhom.json"])
    for name in (attributes := index["objects"][-1][3]):
        path.write_bytes(original.read_bytes())
        index["objects"][-1][3] = {key: each for key, each in attributes.items() if key != name}
        rewrite(path, lambda _: json.dumps(index))
        try:
            model = fw.load(path)
        except InputError as error:
            assert "damaged" in str(error)
        else:
            assert fw.predict(model, NEW, tmp_path / "out.csv").rows == len(NEW)


@pytest.mark.parametrize(
    ("kind", "name", "value"),
    [("Column", "span", "x"), ("Column", "ordered", ["list"]), ("PolicyRules", "actions", None)],
)
def test_an_attribute_of_the_wrong_type_is_an_error_on_loading(kind, name, value, path):
    path.write_bytes((STORED / "0.1" / "policy_tree.fw").read_bytes())
    index = json.loads(members(path)["forwhom.json"])
    next(each for each in index["objects"] if each[2:3] == [kind])[3][name] = value
    rewrite(path, lambda _: json.dumps(index))
    with pytest.raises(InputError, match="damaged"):
        fw.load(path)


@pytest.mark.parametrize("model", [3, None, ["object", 0], ["list"], {"a": 1}])
def test_a_file_that_holds_no_model(path, model):
    rewrite(path, lambda text: json.dumps({**json.loads(text), "model": model}))
    with pytest.raises(InputError, match="damaged"):
        fw.load(path)


@pytest.mark.parametrize("field", ["child", "column"])
def test_a_branch_that_leads_nowhere_never_reaches_a_kernel(field, path):
    found = members(STORED / "0.1" / "causal_forest.fw")
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in found.items():
            if name.endswith(".npy") and (nodes := np.load(io.BytesIO(content))).dtype.names:
                nodes[field][0] = 10**9
                np.save(changed := io.BytesIO(), nodes)
                content = changed.getvalue()
            archive.writestr(name, content)
    with pytest.raises(InputError, match="damaged"):
        fw.load(path)


def test_a_hazards_step_outside_the_columns_is_refused():
    model = fw.load(STORED / "0.1" / "hazard.fw").models_[0]
    with pytest.raises(ValueError, match="outside the columns"):
        stored_types.build("LogHazard", vars(model) | {"boxes": model.boxes + 10**6})


def test_an_edited_file_is_refused(path):
    rewrite(path, lambda text: text.replace("East", "Past"), checksum=False)
    with pytest.raises(InputError, match=r"altered.*checksum"):
        fw.load(path)


def test_another_scikit_learn_matters_only_to_a_users_final_learner(path, monkeypatch):
    nuisance = fw.CausalForest(10, outcome_model=Ridge(), n_jobs=1).fit(X, Y, W)
    fw.save(nuisance, path)
    curved = make_pipeline(PolynomialFeatures(), Ridge())
    fw.save(with_final(curved), final := path.with_name("final.fw"))
    monkeypatch.setattr("sklearn.__version__", "9.0")
    assert isinstance(fw.load(path).outcome_model, Ridge)
    with pytest.warns(fw.ForwhomWarning, match="own Pipeline was saved with scikit-learn"):
        fw.load(final)
    monkeypatch.delattr("sklearn.linear_model._ridge.Ridge")
    assert "Ridge" in fw.load(path).outcome_model
    with pytest.raises(InputError, match="Install that version"):
        fw.load(final)


@pytest.mark.parametrize(
    "nuisance",
    [
        np.linspace(0.4, 0.6, N),
        KNeighborsClassifier(50).fit(X[["age"]].to_numpy(), W),
        make_pipeline(FunctionTransformer(lambda x: x), KNeighborsClassifier(50)),
    ],
    ids=["known for each person", "already fitted", "with a function"],
)
def test_a_nuisance_neither_leaks_rows_nor_stops_the_saving(nuisance, path):
    model = fw.CausalForest(10, propensity_model=nuisance, n_jobs=1).fit(X, Y, W)
    fw.save(model, path)
    assert N not in set(lengths(path.read_bytes()))
    np.testing.assert_array_equal(fw.load(path).predict(NEW), model.predict(NEW))


def with_final(learner):
    nuisances = {"propensity_model": 0.5, "outcome_model": "linear"}
    return fw.DRLearner(final_model=learner, n_jobs=1, **nuisances).fit(X, Y, W)


@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")
@pytest.mark.parametrize(
    "learner", [make_pipeline(StandardScaler(), Ridge()), RandomForestRegressor(3, oob_score=True)]
)
def test_a_users_learner_is_saved_without_its_leftovers(learner, path):
    model = with_final(learner)
    fw.save(model, path)
    assert N not in set(lengths(path.read_bytes()))
    np.testing.assert_array_equal(fw.load(path).predict(NEW), model.predict(NEW))


@pytest.mark.parametrize(
    ("learner", "message"),
    [
        (make_pipeline(StandardScaler(), KNeighborsRegressor()), "KNeighborsRegressor.*own rows"),
        (SVR(), "own rows"),
        (GaussianProcessRegressor(alpha=1.0), "own rows"),
        (make_pipeline(FunctionTransformer(lambda x: x), Ridge()), "outside code"),
    ],
)
def test_a_learner_that_needs_rows_or_code_is_refused(learner, message, path):
    before = path.read_bytes()
    with pytest.raises(InputError, match=message):
        fw.save(with_final(learner), path)
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    "entry",
    [
        ["class", "pathlib", "Path", {}],
        ["class", "forwhom.core.model_file", "save", {}],
        ["record", "Column", 0, {}],
        ["array", "objects.npy", False],
        ["skops", "function.skops"],
    ],
)
def test_a_file_that_names_code_is_refused(path, entry):
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("function.skops", skops.io.dumps(FunctionTransformer(os.getcwd)))
        with archive.open("objects.npy", "w") as member:
            np.save(member, np.array([{}]))
    rewrite(path, lambda text: json.dumps({**json.loads(text), "objects": [entry] * 99}))
    with pytest.raises(InputError, match="damaged or was altered"):
        fw.load(path)


def test_damage_anywhere_is_an_error_or_changes_no_answer(path):
    whole, expected = path.read_bytes(), fitted("causal_forest").predict(NEW)
    for place in range(0, len(whole), len(whole) // 60):
        path.write_bytes(whole[:place])
        with pytest.raises(InputError, match="damaged"):
            fw.load(path)
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 0xFF]) + whole[place + 1 :])
        try:
            np.testing.assert_array_equal(fw.load(path).predict(NEW), expected)
        except InputError as error:
            assert "damaged" in str(error)


def test_a_newer_file(path):
    rewrite(path, lambda text: text.replace('"format": 2', '"format": 99'))
    with pytest.raises(InputError, match=r"newer forwhom.*Upgrade"):
        fw.load(path)


def test_only_a_model_is_replaced(path):
    fw.save(fitted("policy_tree"), path)
    assert isinstance(fw.load(path), fw.PolicyTree)
    TABLE.to_excel(other := path.with_name("patients.xlsx"))
    before = other.read_bytes()
    for target in (other, path.parent):
        with pytest.raises(InputError, match="is not a forwhom model"):
            fw.save(fitted("policy_tree"), target)
    with pytest.raises(InputError, match="is not a forwhom model"):
        fw.load(other)
    assert other.read_bytes() == before


@pytest.mark.parametrize(
    ("mishap", "raised"),
    [(OSError(28, "No space left on device"), InputError), (KeyboardInterrupt, KeyboardInterrupt)],
)
def test_a_full_disk_or_an_interrupt_leaves_the_earlier_model(path, monkeypatch, mishap, raised):
    def fail(*arguments, **options):
        raise mishap

    before = path.read_bytes()
    monkeypatch.setattr(np.lib.format, "write_array", fail)
    with pytest.raises(raised):
        fw.save(fitted("regression_forest"), path)
    assert list(path.parent.iterdir()) == [path]
    assert path.read_bytes() == before


@pytest.mark.parametrize(("model", "message"), [(fw.CausalForest(), "fit"), (Ridge(), "a model")])
def test_only_our_fitted_models_are_saved(model, message, tmp_path):
    with pytest.raises(InputError, match=f"not (been )?{message}"):
        fw.save(model, tmp_path / "model.fw")
