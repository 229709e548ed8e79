"""Today's date, in the ways in which a prompt spells it."""

import datetime
import re
from collections.abc import Iterable
from functools import lru_cache

Day = str
"""As ISO 8601 writes it."""

_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_MONTHS = "January February March April May June July August September October November December"


def dates_today() -> tuple[datetime.date, datetime.date]:
    """Here and in UTC, by the clock that the app sees, which a test may have frozen."""
    return datetime.datetime.now().date(), datetime.datetime.now(datetime.UTC).date()


def today() -> set[Day]:
    return {date.isoformat() for date in dates_today()}


def without(text: str, days: frozenset[Day]) -> str:
    if not any(day[:4] in text for day in days):
        return text
    for pattern, mark in _patterns(days):
        text = pattern.sub(mark, text)
    return text


def spelled_in(texts: Iterable[str], days: frozenset[Day]) -> set[Day]:
    return {day for text in texts for day in days if without(text, frozenset({day})) != text} if days else set()


@lru_cache(16)
def _patterns(days: frozenset[Day]) -> list[tuple[re.Pattern[str], str]]:
    """Each kind of spelling has a mark of its own, since the model would notice a change of kind."""
    dates = [datetime.date.fromisoformat(day) for day in sorted(days)]
    kinds = {"<today>": _iso, "<today, in figures>": _in_figures, "<today, in words>": _in_words}
    return [(_any_of(_with_weekday(date, spell(date)) for date in dates), mark) for mark, spell in kinds.items()]


def _any_of(patterns: Iterable[str]) -> re.Pattern[str]:
    # In a snapshot, a line break before it is spelled with a letter.
    return re.compile(rf"(?:(?<![^\W_])|(?<=\\[nrt]))(?:{'|'.join(patterns)})(?!\d)", re.I)


def _name(name: str) -> str:
    return rf"(?:{name}|{name[:3]}\.?)"


def _with_weekday(date: datetime.date, spelled: str) -> str:
    weekday = _name(_WEEKDAYS[date.weekday()])
    return rf"(?:{weekday},? (?:the )?)?(?:{spelled})(?: \({weekday}\)|,? {weekday}\b)?"


def _iso(date: datetime.date) -> str:
    return date.isoformat()


def _in_figures(date: datetime.date) -> str:
    year, month, day = date.year, f"0?{date.month}", f"0?{date.day}"
    return rf"{year}[/.]{month}[/.]{day}|{month}[/.-]{day}[/.-]{year}|{day}[/.-]{month}[/.-]{year}|{date:%Y%m%d}"


def _in_words(date: datetime.date) -> str:
    month, day = _name(_MONTHS.split()[date.month - 1]), f"0?{date.day}(?:st|nd|rd|th)?"
    return rf"{month} +{day},? {date.year}|{day}[ -](?:of )?{month},?[ -]{date.year}"
