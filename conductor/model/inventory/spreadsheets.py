"""Recognising the damage that a spreadsheet does to a cell that it takes for a number, a date or a flag."""

import re
from datetime import date, timedelta
from decimal import Decimal

_DIGITS_KEPT = 15  # A spreadsheet stores no more of a number's digits than this.
_DIGITS_SHOWN = 9  # The General format shortens a long fraction, but to no fewer digits than this.
_DAY_ZERO = date(1899, 12, 30)  # A date without a format is saved as the number of days since then.

_NUMBER = re.compile(r"[0-9]{1,63}(\.[0-9]{1,63})?([eE][-+]?[0-9]{1,3})?")
_THOUSANDS = re.compile(r"[1-9][0-9]{0,2}(\.[0-9]{3})+")
_ROUNDED = re.compile(rf"[1-9][0-9]{{{_DIGITS_KEPT - 1}}}00+")
_DATE = re.compile(
    r"""
    [0-9]{4}-[0-9]{2}-[0-9]{2}                               # 2026-03-01
    | [0-9]{2}[-.][0-9]{2}[-.][0-9]{2,4}                     # 01.03.2026
    | ([0-9]{1,2}[-.])?[A-Za-z]{3,4}([-.][0-9]{2,4})?        # 1-Mar or Mar-26
    """,
    re.VERBOSE,
)
_DATE_PART = re.compile(r"[0-9]+|[a-z]+")
# The spellings of a spreadsheet in English, German, French, Spanish, Italian and Dutch.
_FLAGS = {
    **dict.fromkeys(("TRUE", "WAHR", "VRAI", "VERDADERO", "VERO", "WAAR"), True),
    **dict.fromkeys(("FALSE", "FALSCH", "FAUX", "FALSO", "ONWAAR"), False),
}
_MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
# A cell like this can never be a label's value, so it is only ever mentioned in an error.
_REFORMATTED = re.compile(
    r"""
    [0-9]+([.,][0-9]+)?[eE]\+[0-9]+       # 1.23457E+17
    | [0-9]+(,[0-9]+)+(\.[0-9]+)?         # 1,5 or 1,234.5
    | [0-9]{1,4}/[0-9]{1,2}/[0-9]{1,4}.*  # 1/2/2026
    | [0-9]{1,2}\ [A-Za-z]{3,9}\ [0-9]{4}  # 2 Jan 2026
    | \#[A-Z/0]+[!?]? | \#+               # an error such as #REF!, or a column that was too narrow
    """,
    re.VERBOSE,
)


def may_have_rewritten(old: str, new: str) -> bool:
    """Return whether a spreadsheet that opened the value `old` may have saved it as `new`."""
    flag = _FLAGS.get(old.upper())
    if flag is not None:
        return _FLAGS.get(new.upper()) == flag
    if _THOUSANDS.fullmatch(old) and new == old.replace(".", ""):
        return True
    if _NUMBER.fullmatch(old) and _NUMBER.fullmatch(new):
        return _is_same_number(Decimal(old), new)
    return _is_same_date(old, new)


def looks_rounded(value: str) -> bool:
    """Return whether the value is a long number that has only zeros after its 15th digit."""
    return bool(_ROUNDED.fullmatch(value))


def looks_reformatted(value: str) -> bool:
    """Return whether an invalid value is spelt as a spreadsheet spells a number, a date or an error."""
    return bool(_REFORMATTED.fullmatch(value))


def _is_same_number(old: Decimal, text: str) -> bool:
    """Return whether the text is the old number, or that number with its last digits rounded or cut off."""
    new = Decimal(text)
    digits = "".join(map(str, new.as_tuple().digits))
    if "e" in text.lower() or ("." in text and len(digits) >= _DIGITS_SHOWN):
        kept = len(digits)
    elif len(digits) > _DIGITS_KEPT and not digits[_DIGITS_KEPT:].strip("0"):
        kept = _DIGITS_KEPT
    else:
        return old == new
    return abs(old - new) < Decimal(10) ** (new.adjusted() - kept + 1)


def _is_same_date(old: str, new: str) -> bool:
    """Return whether the new value spells the old one as a date, as 02-Jan or 01.02.2026 spell 1-2."""
    if len(new) == 5 and new.isdecimal():
        day = _DAY_ZERO + timedelta(days=int(new))
        after = [day.year % 100, day.month, day.day]
    elif _DATE.fullmatch(new) and _shape(old) != _shape(new):
        after = _date_parts(new)
    else:
        return False
    before = _date_parts(old)
    # A spreadsheet adds the current year, or the first day of the month, to a date that lacks it.
    return len(before) >= 2 and all(after.count(part) >= before.count(part) for part in before)


def _shape(text: str) -> str:
    return re.sub("[0-9]", "0", text)


def _date_parts(text: str) -> list[int]:
    """Return the day, month and two-digit year in the text's order, or nothing if it cannot be a date."""
    parts = []
    for word in _DATE_PART.findall(text.lower()):
        if word.isdecimal() and (len(word) <= 2 or (len(word) == 4 and word.startswith(("19", "20")))):
            parts.append(int(word) % 100)
        elif len(word) >= 3 and (months := [name for name in _MONTHS if name.startswith(word)]):
            parts.append(_MONTHS.index(months[0]) + 1)
        else:
            return []
    return parts
