"""When a limit ends, from the words in which agents say it."""

import re
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_UNITS = {"d": 86_400, "h": 3600, "m": 60, "s": 1}
_AMOUNT = re.compile(r"(\d+(?:\.\d+)?) ?(ms|[dhms])[a-z]*", re.IGNORECASE)
# Gemini: "will reset after 2h3m4s", "retry in 41.5s". Codex: "try again in 2 days 3 hours".
_AFTER = re.compile(
    rf"(?:resets?|retry|try again) (?:after|in) ((?:{_AMOUNT.pattern},? ?)+)", re.IGNORECASE
)
# Claude Code: "resets 9:45pm (UTC)", "resets Jan 2, 9am (Europe/Paris)".
# Codex: "try again at 8:45 PM", "try again at Jan 1st, 2027 7:45 PM", in local time.
_AT = re.compile(
    r"(?:resets?|try again) (?:at |on )?"
    rf"(?:(?P<month>{'|'.join(_MONTHS)})\w* (?P<day>\d+)\w*,? (?:(?P<year>\d{{4}}),? )?(?:at )?)?"
    r"(?P<hour>\d\d?)(?::(?P<minute>\d\d))?\s?(?P<half>[ap]m)(?: \((?P<zone>[\w/+-]+)\))?",
    re.IGNORECASE,
)
_EPOCH = re.compile(r"limit reached\|(\d{10})")  # Claude Code before its 2.0
_JUST_PASSED = timedelta(minutes=5)


def seconds_until_reset(words: str, now: datetime) -> float | None:
    if after := _AFTER.search(words):
        amounts = _AMOUNT.findall(after[1])
        return sum(float(n) * _UNITS.get(unit.lower(), 0.001) for n, unit in amounts)
    if epoch := _EPOCH.search(words):
        return max(0, int(epoch[1]) - now.timestamp())
    if at := _AT.search(words):
        try:
            # It shows no seconds, so the limit may last until that minute ends.
            return max(0, _moment(at, now).timestamp() - now.timestamp()) + 60
        except (ValueError, ZoneInfoNotFoundError):
            return None
    return None


def _moment(at: re.Match[str], now: datetime) -> datetime:
    here = datetime.fromtimestamp(now.timestamp(), ZoneInfo(at["zone"]) if at["zone"] else None)
    hour = int(at["hour"]) % 12 + (12 if at["half"].lower() == "pm" else 0)
    moment = here.replace(hour=hour, minute=int(at["minute"] or 0), second=0, microsecond=0)
    if not at["month"]:
        return moment if moment > here - _JUST_PASSED else moment + timedelta(days=1)
    month = _MONTHS.index(at["month"].lower()) + 1
    year = int(at["year"] or (here.year if month >= here.month else here.year + 1))
    return moment.replace(year=year, month=month, day=int(at["day"]))
