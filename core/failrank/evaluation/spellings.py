"""Numbers and dates as spreadsheets spell them. A whole column is read one way, which its values show together."""

import math
import re
import unicodedata
from contextlib import suppress
from datetime import date, datetime

from failrank.records import Note

# With fewer, a column is text. The rest, such as "n/a", have no value.
_SHARE = 0.8
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(\.\d{3})+")
_DATE = re.compile(
    r"""(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\ )?
    (\d{4}[-/.:]\d\d?[-/.:]\d\d?
    |\d\d?[-/]\d\d?[-/](?:\d\d){1,2}
    |\d\d?\.\ ?\d\d?\.\ ?\d{4}|\d\d\.\d\d\.\d\d
    |\d\d?[-/.\ ]{1,2}[^\W\d]{3,12}[-/.,\ ]{1,2}(?:\d\d){1,2}
    |[^\W\d]{3,12}\.?\ \d\d?,?\ \d{4})
    (?:$|[T\ ,])""",
    re.VERBOSE | re.IGNORECASE,
)
_PLAIN_FORMATS = ("%Y %m %d", "%d %b %Y", "%d %b %y", "%d %B %Y", "%d %B %y", "%b %d %Y", "%B %d %Y")
_ORDERS = {"day first": ("%d %m %Y", "%d %m %y"), "month first": ("%m %d %Y", "%m %d %y"), "year first": ("%y %m %d",)}
_ISO_ADVICE = "write them as 2024-12-31 to settle it"


def read_numbers(values: set[str], note: Note) -> dict[str, float] | None:
    """If nearly all are numbers. `1,234` and `1.234` are read as the others suggest."""
    plain = {value: re.sub(r"[\s'\u2019]", "", unicodedata.normalize("NFKC", value)) for value in values}
    texts = plain.values()
    decimal_comma = any(re.fullmatch(r"[-+\d.]*,(\d\d?|\d{4,})|[-+\d]*\.[\d.]*,\d+|-?0,\d+", text) for text in texts)
    dotted = sorted(text for text in texts if re.fullmatch(r"[-+\d,]*\.[\d.,]*\d", text))
    grouped = bool(dotted) and all(map(_GROUPED.fullmatch, dotted))
    surely_grouped = decimal_comma or (grouped and any(text.count(".") > 1 for text in dotted))
    # Decimals that all have three places would not stand beside a plain 900.
    likely_grouped = grouped and not surely_grouped and any(re.fullmatch(r"-?\d{3}", text) for text in texts)
    numbers: dict[str, float] = {}
    for value, text in plain.items():
        with suppress(ValueError):
            point_groups = surely_grouped or likely_grouped
            number = float(text.replace(".", "").replace(",", ".") if point_groups else text.replace(",", ""))
            numbers |= {value: number} if math.isfinite(number) else {}
    if len(numbers) < _SHARE * len(values):
        return None
    if likely_grouped:
        whole = dotted[0].replace(".", "")
        note(f"has numbers such as {dotted[0]}, which was read as {whole}; give decimals a fourth place to settle it")
    return numbers


def read_dates(values: set[str], note: Note) -> dict[str, str] | None:
    """If nearly all are dates, those in ISO form. Of the orders that fit, it takes that with the shortest span."""
    written = {value: found[1] for value in values if (found := _DATE.match(value))}
    if len(written) < _SHARE * len(values):
        return None
    days = sorted(set(written.values()))
    readings = {order: {day: _date(day, formats) for day in days} for order, formats in _ORDERS.items()}
    whole = {order: {day: on for day, on in reading.items() if on} for order, reading in readings.items()}
    fitting = [order for order in whole if len(whole[order]) == len(days)]
    if not fitting:
        best = max(whole.values(), key=len)
        example = next(day for day in days if day not in best)
        note(f"seems to hold dates, but {example!r} cannot be read as the others are; {_ISO_ADVICE}")
        return None
    if all("." in day for day in days):  # Where dates have points, the day comes first.
        fitting = fitting[:1]
    order = min(fitting, key=lambda order: max(whole[order].values()) - min(whole[order].values()))
    if doubtful := [day for day in days if any(whole[other][day] != whole[order][day] for other in fitting)]:
        read_as = f"{doubtful[0]} as {whole[order][doubtful[0]]}"
        note(f"has dates that fit more than one order, and was read {order}, {read_as}; {_ISO_ADVICE}")
    return {value: whole[order][day].isoformat() for value, day in written.items()}


def _date(text: str, formats: tuple[str, ...]) -> date | None:
    spaced = " ".join(re.findall(r"\w+", text))
    for format in (*_PLAIN_FORMATS, *formats):
        with suppress(ValueError):
            return datetime.strptime(spaced, format).date()
    return None
