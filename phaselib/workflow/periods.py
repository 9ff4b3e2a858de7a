"""Date ranges for reviews."""

import datetime
from dataclasses import dataclass
from typing import Self

from dateutil.relativedelta import relativedelta

from phaselib.errors import PhaselibError
from phaselib.formats.dates import MIN_DATE
from phaselib.formatting import format_date
from phaselib.serialization import stored_keys

_DAY = datetime.timedelta(1)
_DEFAULT_MONTH_COUNT = 6
MAX_DATE = datetime.date(2099, 12, 31)


@stored_keys("since until")
@dataclass(frozen=True)
class Period:
    """The dates from `since` to `until`, both included."""

    since: datetime.date = MIN_DATE
    until: datetime.date = MAX_DATE

    def __post_init__(self) -> None:
        if self.until < self.since:
            raise PhaselibError(
                f"The period ends on {self.until}, before it starts on {self.since}."
            )

    @classmethod
    def from_bounds(cls, since: datetime.date | None, until: datetime.date | None) -> Self:
        """Return a review period. It ends today and lasts six months, unless given otherwise."""
        for date in filter(None, (since, until)):
            if not MIN_DATE <= date <= MAX_DATE:
                raise PhaselibError(f"{date} is not between {MIN_DATE} and {MAX_DATE}.")
        until = until or datetime.date.today()
        return cls(since or until + _DAY - relativedelta(months=_DEFAULT_MONTH_COUNT), until)

    @property
    def previous(self) -> Period:
        """The preceding period, with as many whole months or else as many days.

        >>> Period(datetime.date(2026, 7, 1), datetime.date(2026, 12, 31)).previous.label
        '1 Jan 2026 to 30 Jun 2026'
        >>> Period(datetime.date(2026, 3, 5), datetime.date(2026, 3, 14)).previous.label
        '23 Feb 2026 to 4 Mar 2026'
        """
        months = relativedelta(self.until + _DAY, self.since)
        length = self.until + _DAY - self.since if months.days else months
        return Period(self.since - length, self.since - _DAY)

    @property
    def label(self) -> str:
        if self.since == MIN_DATE:
            return f"up to {format_date(self.until)}"
        if self.until == MAX_DATE:
            return f"from {format_date(self.since)}"
        return f"{format_date(self.since)} to {format_date(self.until)}"

    def contains(self, date: datetime.date | None) -> bool:
        return date is not None and self.since <= date <= self.until
