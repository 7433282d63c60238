"""Refuses numbers to score that are in another unit than training's, such as 22 for 22%."""

import numpy as np
import pyarrow as pa

from logitfit.data import Floats
from logitfit.values.conversion import file_marks, other_currency
from logitfit.values.source import Source
from logitfit.values.spelling import Range

_NO_DURATIONS = "but training had plain numbers, and a duration would count as its seconds: send a number."


def check_units(source: Source, values: Floats, training: Range | None) -> None:
    """With no `training` range, as in a model of format 1, nothing says what its unit was."""
    spelling, percent = source.facts.spelling, None
    if source.facts.text_lost and source.marks.decimal != file_marks(source.facts).decimal:
        thousandths = np.abs(values) * 1000
        ambiguous = (
            (thousandths >= 1000)
            & (thousandths < 10**6)
            & (np.abs(thousandths - np.rint(thousandths)) < 1e-6)
        )
        if ambiguous.any():
            raise source.error(
                ambiguous, "which training's decimal mark may make thousands: upload it with decimal."
            )
    if training is None:
        return
    if (
        pa.types.is_duration(source.values.type)
        and spelling.unit != "duration"
        and not np.isnan(values).all()
    ):
        raise source.error(~np.isnan(values), _NO_DURATIONS)
    if source.needs_parsing(source.marks):
        percent = source.numerals.percent
        if spelling.unit != "duration":
            source.refuse(~np.isnan(source.numerals.seconds), _NO_DURATIONS)
        if spelling.unit != "percent" and max(map(abs, training)) > 1:
            had = source.disclose("numbers above 1 and no %", "no %")
            source.refuse(percent, f"but training had {had}, so 22% would count as 0.22: drop the %.")
        if spelling.currency:
            currency = source.disclose(spelling.currency, "another currency")
            source.refuse(other_currency(source, spelling.currency), f"but training was in {currency}.")
    if spelling.unit == "percent":
        usual, unsigned = ((values >= low) & (values <= high) for low, high in percent_ranges(training))
        rows = unsigned & ~usual
        if (rows := rows if percent is None else rows & ~percent[source.distinct[1]]).any():
            raise source.error(rows, "but training had a % on each value: write 22% or 0.22, and not 22.")


def percent_ranges(training: Range) -> tuple[Range, Range]:
    """The training range, and a hundred times it. A plain number in the second alone has lost its %."""
    # 100 * 0.22 may differ from 22 in the last bit.
    slack = 1e-9 * max(map(abs, training))
    low, high = training[0] - slack, training[1] + slack
    low, high = max(low, -1e300), min(high, 1e300)
    return (low, high), (100 * low, 100 * high)
