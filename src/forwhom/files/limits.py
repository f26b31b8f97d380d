"""The largest tables that forwhom takes on. Beyond them it refuses before any fitting."""

from forwhom.core.errors import InputError

MAX_ROWS = 20_000_000
MAX_COLUMNS = 5_000
MAX_CELLS = 500_000_000
MAX_LEVELS = 5_000


def check_size(n_rows: int, n_columns: int) -> None:
    if n_columns > MAX_COLUMNS:
        raise InputError(
            f"{n_columns:,} columns are in use, and {MAX_COLUMNS:,} is the limit. "
            "Name fewer with --covariates."
        )
    if n_rows > MAX_ROWS:
        raise InputError(
            f"The table has more than {MAX_ROWS:,} rows, which is the limit. "
            "Analyse a random sample of it."
        )
    if n_rows * n_columns > MAX_CELLS:
        raise InputError(
            f"The {n_columns:,} columns in use hold more than {MAX_CELLS:,} values, which is the "
            "limit. Name fewer with --covariates, or analyse a random sample of the rows."
        )


def check_levels(name: str, n_levels: int) -> None:
    if n_levels > MAX_LEVELS:
        raise InputError(
            f"The column {name!r} has {n_levels:,} categories, and {MAX_LEVELS:,} is the limit. "
            f"Group them, or leave the column out with --exclude {name}."
        )
