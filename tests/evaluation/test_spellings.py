"""Metadata in a spreadsheet's spellings slices as it does in plain ones."""

from datetime import date, timedelta

import pytest

from failrank.evaluation.slices import by_value

DAYS = [date(2024, 1, 5) + timedelta(3 * step) for step in range(28)]


def sliced(values):
    notes = []
    slicing = by_value(values, notes.append)
    return slicing and (slicing[0], slicing[1].tolist()), " ".join(notes)


@pytest.mark.parametrize(
    "spelling",
    ["%d/%m/%Y", "%m/%d/%Y %I:%M %p", "%d.%m.%y", "%Y:%m:%d %H:%M:%S", "%d-%b-%y", "%A, %B %d, %Y", "%Y/%m/%d"],
)
def test_dates_slice_by_month(spelling):
    expected = (["(no value)", "2024-01", "2024-02", "2024-03"], [0, *(day.month for day in DAYS)])
    assert sliced(["n/a", *(day.strftime(spelling) for day in DAYS)]) == (expected, "")


@pytest.mark.parametrize(("spelling", "order"), [("%d/%m/%Y", "day first"), ("%m/%d/%y", "month first")])
def test_an_order_in_doubt_is_named(spelling, order):
    slicing, note = sliced([date(2024, month, day).strftime(spelling) for month in (3, 4, 5) for day in range(1, 9)])
    assert slicing[0] == ["2024-03", "2024-04", "2024-05"] and f"was read {order}" in note


def test_dates_in_mixed_orders_are_not_guessed():
    slicing, note = sliced([*(day.strftime("%d/%m/%Y") for day in DAYS), "03/31/2024"])
    assert slicing is None and "'03/31/2024' cannot be read" in note


@pytest.mark.parametrize(
    ("mark", "scale", "noted"), [(".", 1, True), (".", 1000, False), (",", 1, False), ("\u2019", 1, False)]
)
def test_thousands_separators(mark, scale, noted):
    numbers = [scale * number for number in range(900, 1800, 37)]
    slicing, note = sliced([f"{number:,}".replace(",", mark) for number in numbers])
    assert slicing == sliced(list(map(str, numbers)))[0] and ("1.011, which was read as 1011" in note) == noted


def test_decimals_with_three_places_stay_decimals():
    slicing, note = sliced([f"{1 + step / 8:.3f}" for step in range(12)])
    assert (slicing[0][0], note) == ("1 to 1.25", "")
