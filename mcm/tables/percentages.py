"""Numbers with a percent sign beside numbers without: in one column, or in training and since."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from mcm.errors import InputError
from mcm.tables.numbers import is_percentage
from mcm.tables.options import NumberStyle
from mcm.tables.text import as_text, is_text


@dataclass(frozen=True)
class Mixture:
    description: str  # The start of a sentence, with a cell of each form
    is_in_rarer_form: pd.Series
    commoner_form: str
    # Beside 5%, a plain 0.05 agrees. A plain 5 may mean 5% or 500%, and nothing in the file says which.
    forms_agree: bool


def percent_mixture(cells: pd.Series, numbers: pd.Series) -> Mixture | None:
    """The mixture in a column, if it has one. `numbers` are its values, with 5% as 0.05."""
    if not _has_percent_signs(cells):
        return None
    text = as_text(cells)
    has_size = numbers.abs() > 0  # Zero is the same in either form.
    has_sign = is_percentage(text) & has_size
    is_plain = has_size & ~has_sign
    if not (has_sign.any() and is_plain.any()):
        return None

    description = (
        f"Column {cells.name!r} mixes percentages ({_example(text[has_sign])}) with plain numbers "
        f"({_example(text[is_plain])})"
    )
    # Below a tenth, the two forms would lie closer together if the signs were dropped.
    forms_agree = bool(numbers[has_sign].abs().median() >= numbers[is_plain].abs().median() / 10)
    if has_sign.sum() >= is_plain.sum():
        return Mixture(description, is_plain, "a percentage", forms_agree)
    return Mixture(description, has_sign, "a plain number", forms_agree)


def _has_percent_signs(cells: pd.Series) -> bool:
    return is_text(cells) and bool(cells.astype("str").str.contains("[%％]").any())


def are_percentages(cells: pd.Series, numbers: pd.Series) -> bool:
    """Whether each of a column's numbers but zero was written with a percent sign."""
    return _has_percent_signs(cells) and bool(is_percentage(as_text(cells))[numbers.abs() > 0].all())


def typical_size(numbers: pd.Series) -> float:
    """To two digits, so that a model which keeps it gives away no phone number."""
    sizes = np.abs(numbers.to_numpy())
    return float(f"{np.median(sizes[sizes > 0]):.2g}") if (sizes > 0).any() else 0.0


def refuse_other_scale(cells: pd.Series, numbers: pd.Series, trained: NumberStyle) -> None:
    """A column that has gained or lost its percent signs must keep its size: 5% is 0.05, and not 5."""
    if _has_percent_signs(cells) == trained.is_percentage or not (size := typical_size(numbers)):
        return
    plain, signed = (size, trained.size) if trained.is_percentage else (trained.size, size)
    if 30 * signed < plain < 300 * signed:
        now = "plain numbers" if trained.is_percentage else "percentages"
        raise InputError(
            f"Column {cells.name!r} holds {now} near {size:.3g}, if 5% is 0.05, but its training cells were "
            f"written the other way and are near {trained.size:.3g}. Write them as in training."
        )


def _example(text: pd.Series) -> str:
    return f"{len(text):,}, such as {text.iloc[0]!r} in row {text.index[0]}"
