"""Dates as numbers: seconds since 1970, in UTC."""

from datetime import UTC, datetime, timedelta

DAY = 86_400  # seconds

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def seconds(value: object) -> float | None:
    """The seconds of a date, a moment or ISO text, which is in UTC unless it says otherwise."""
    try:
        found = datetime.fromisoformat(str(value).strip())
    except ValueError:
        return None
    return found.replace(tzinfo=found.tzinfo or UTC).timestamp()


def iso(seconds: float) -> str:
    """The inverse of `seconds`, without the time of day at midnight. It works before 1970 too."""
    moment = _EPOCH + timedelta(seconds=seconds)
    return moment.isoformat().removesuffix("+00:00").removesuffix("T00:00:00")
