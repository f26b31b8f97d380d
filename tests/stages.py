"""What each part of an analysis starts from."""

from forwhom.study import prepare
from forwhom.study.analysis import Analysis


def analysis_of(stage):
    """For a part that reads only the scores."""
    whole = stage.whole
    return Analysis(stage.options, prepare.Adjusted(None, whole, None, whole, whole.cohort.design))


def prepared(table, options):
    whole = prepare.adjust(table, options).whole
    return prepare.with_effect_models(prepare.split(table, options, whole))
