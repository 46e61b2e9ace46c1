"""Labels of groups, categories, classes and rows: one means the same whatever its type.

The number 1, the float 1.0, True and the text "1.0" are one label, and so are a date and its ISO
text. Two texts that spell a number differently, such as the versions "1.1" and "1.10", are two.
"""

import re
from collections.abc import Hashable, Iterable
from datetime import timedelta
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from bayesieve.models.checks import InputError, Ints, listing, warn

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,3})?")
_DECIMAL_COMMA = re.compile(r"[-+]?\d+,(?!\d{3}$)\d+")  # 1,234 may be a thousand
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d.*)?")
_OTHER_DATE = re.compile(r"\d{1,4}([-/.])(\d{1,2}|[A-Za-z]{3})\1\d{1,4}( .*)?")
_TRUTH = {"false": Decimal(0), "true": Decimal(1)}


def level_name(label: object) -> str:
    """A label as text. Saved draws are in the order of these names, so they must not change."""
    if isinstance(label, float | np.floating):
        return str(int(label) if float(label).is_integer() else float(label))
    return str(label)


def _meaning(label: object) -> Hashable:
    """What is left of a label once its type is set aside: a number, a time, or else text."""
    if isinstance(label, tuple):
        return tuple(map(_meaning, label))
    if isinstance(label, timedelta | np.timedelta64):
        return pd.Timedelta(label)
    text = label.decode(errors="replace") if isinstance(label, bytes) else level_name(label)
    if isinstance(label, float | np.floating) and not float(label).is_integer():
        single = np.float32(label)
        if float(single) == float(label):  # 0.1 in single precision reads 0.10000000149
            text = str(single)
    if _NUMBER.fullmatch(text) or _DECIMAL_COMMA.fullmatch(text):
        return Decimal(text.replace(",", "."))
    if _ISO_DATE.fullmatch(text):
        time = pd.to_datetime(text, format="ISO8601", errors="coerce")
        return text if pd.isna(time) else time
    return _TRUTH.get(text.casefold(), text)


def _date_style(label: object) -> str | None:
    """Dates of two styles cannot be compared."""
    if isinstance(meaning := _meaning(label), pd.Timestamp):
        return "naive" if meaning.tz is None else "zoned"
    return "day and month unclear" if _OTHER_DATE.fullmatch(level_name(label)) else None


def _by_name(labels: Iterable[Any]) -> dict[str, Any]:
    return {level_name(label): label for label in labels}


class Levels:
    """The distinct labels of a column, against which other labels are recognised.

    Attributes
    ----------
    names : list of str
        The levels' names, sorted.
    """

    def __init__(self, labels: Iterable[Any]) -> None:
        labels = list(labels)
        self._labels = _by_name(labels)
        self._not_text = {level_name(label) for label in labels if not isinstance(label, str)}
        self._alike: dict[Hashable, list[str]] = {}
        for name in sorted(self._labels):
            self._alike.setdefault(_meaning(self._labels[name]), []).append(name)
        self._level: dict[str, str] = {}
        for names in self._alike.values():
            spellings = len(set(names) - self._not_text)
            self._level |= {name: name if spellings > 1 else names[0] for name in names}
        self.names = sorted(set(self._level.values()))

    def find(self, label: object) -> str | None:
        """The name of the one level that `label` means, if there is one."""
        name, is_text = level_name(label), isinstance(label, str)
        if name in self._level and (is_text or name in self._not_text):
            return self._level[name]
        alike = self._alike.get(meaning := _meaning(label), [])
        if not alike:
            return self._level.get(name)
        if len({self._level[other] for other in alike}) > 1:
            return None
        if is_text and isinstance(meaning, Decimal) and self._not_text.isdisjoint(alike):
            return None
        return self._level[alike[0]]

    def name_each(self, labels: Iterable[Any], what: str) -> list[str]:
        """Each label's level, or its own name if it is new. A doubtful label is refused."""
        labels = list(labels)
        distinct = _by_name(labels)
        found = {name: self.find(label) for name, label in distinct.items()}
        if new := [distinct[name] for name, level in found.items() if level is None]:
            self._refuse_doubtful(new, what)
            among_new = Levels(new)
            found |= {level_name(label): among_new.find(label) for label in new}
        return [str(found[level_name(label)]) for label in labels]

    def _refuse_doubtful(self, new: list[Any], what: str) -> None:
        """A label that is nearly a known one could be a slip as well as a new level."""
        folded = {name.strip().casefold(): name for name in self.names}
        dates = {_date_style(label): name for name, label in self._labels.items()}
        dates.pop(None, None)
        for label in new:
            name = level_name(label)
            alike = self._alike.get(_meaning(label), [])
            if alike and not isinstance(label, str):
                raise InputError(
                    f"In {what!r}, {name} could be any of the levels {listing(alike)}. Give it as "
                    "text."
                )
            if near := folded.get(name.strip().casefold()):
                raise InputError(
                    f"{what!r} has no level {name!r}, but it has {near!r}. Spell it so, or give a "
                    "new level a distinct name."
                )
            if dates and _date_style(label) not in (None, *dates):
                raise InputError(
                    f"{what!r} has dates such as {next(iter(dates.values()))!r}, which cannot be "
                    f"compared with {name!r}. Write it as they are written."
                )
            if alike:
                warn([f"In {what!r}, {name!r} is taken for a new level, not for {alike[0]!r}."])


def positions(wanted: pd.Index, among: pd.Index) -> Ints:
    """Where each wanted label stands among distinct labels, or -1."""
    if wanted.dtype == among.dtype and wanted.nlevels == among.nlevels:
        found = among.get_indexer(wanted)
        if (found >= 0).all():
            return found
    levels = Levels(among)
    at: dict[str | None, int] = {}
    for position, label in enumerate(among):
        name = levels.find(label)
        at[name] = -1 if name in at else position  # 1 and "1" as two rows: neither is meant
    return np.array([at.get(levels.find(label), -1) for label in wanted], dtype=np.intp)


def unified(column: pd.Series) -> pd.Series:
    """A column of mixed types, with each label in the form in which it first comes."""
    if column.dtype != object or column.map(type).nunique() < 2:
        return column
    levels = Levels(column)
    first: dict[str | None, Any] = {}
    cells = [first.setdefault(levels.find(label), label) for label in column]
    return pd.Series(cells, column.index, dtype=object, name=column.name)
