"""What each part of an analysis starts from."""

from forwhom.study import prepare


def prepared(table, options):
    whole = prepare.adjust(table, options).whole
    return prepare.with_effect_models(prepare.split(table, options, whole))
