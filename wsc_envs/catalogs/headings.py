"""Column headings as people spell them, turned into attribute names and units."""

import re
import unicodedata

QWS_UNITS = {
    "response_time": "ms",
    "availability": "%",
    "throughput": "1/s",
    "successability": "%",
    "reliability": "%",
    "compliance": "%",
    "best_practices": "%",
    "latency": "ms",
    "documentation": "%",
}
# How the attributes that we know by name aggregate.
KNOWN_KINDS = {
    **dict.fromkeys(["response_time", "latency", "duration", "execution_time", "time"], "time"),
    **dict.fromkeys(["cost", "price", "energy"], "sum"),
    **dict.fromkeys(["availability", "reliability", "successability"], "product"),
    **dict.fromkeys(["throughput", "bandwidth"], "min"),
    **dict.fromkeys(["compliance", "best_practices", "documentation", "reputation"], "mean"),
}
_JOINED = {name.replace("_", ""): name for name in QWS_UNITS}
_SPELLINGS = {
    "ms": "ms msec msecs millisecond milliseconds",
    "s": "s sec secs second seconds",
    "min": "min mins minute minutes",
    "%": "% percent percentage pct",
    "fraction": "fraction ratio probability 0-1",
    "1/s": "1/s /s invokes/second invokes/sec invokes/s invocations/s req/s req/sec requests/s rps",
}
_UNITS = {spelling: unit for unit, spellings in _SPELLINGS.items() for spelling in spellings.split()}
# Each currency's code, with the signs that may stand for it.
_CURRENCIES = {
    **{"USD": "$ US$", "CAD": "$ C$ CA$", "AUD": "$ A$ AU$", "BRL": "R$", "EUR": "€", "GBP": "£"},
    **{"JPY": "¥", "CNY": "¥", "INR": "₹", "KRW": "₩", "RUB": "₽", "CHF": ""},
}
CURRENCY = rf"(?:US|CA?|AU?|R)?\$|[€£¥₹₩₽¢]|{'|'.join(_CURRENCIES)}"
_NUMBERING = re.compile(r"^\(?\d+[.)]\s*(?=[A-Za-z])")  # as in "(1) Response Time"
_BRACKETED = re.compile(r"[(\[]([^()\[\]]*)[)\]]$")
_TRAILING = re.compile(
    r"(?:(?<!per)[\s_](?:in[\s_])?(ms|s|sec|seconds|milliseconds|pct|percent)|(%))$", re.IGNORECASE
)
_WORD_BREAK = re.compile(r"(?<=[a-z]{2})(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")


def unit_name(text: str) -> str:
    """The usual spelling of a unit ("Milliseconds" is "ms"). One that we do not know stays as written."""
    return _UNITS.get("".join(text.lower().split()), text.strip())


def same_currency(one: str | None, other: str | None) -> bool:
    """Whether two units name a currency, and it may be the same: "$" and "USD per call" do."""
    names = {
        found[0] if (found := re.search(CURRENCY, (unit or "").upper())) else "" for unit in (one, other)
    }
    return any(names <= {code, *signs.split()} for code, signs in _CURRENCIES.items())


def split_heading(text: object) -> tuple[str, str | None]:
    """The attribute name and the unit, if any, of a heading such as "Response Time (ms)"."""
    heading, unit = _NUMBERING.sub("", unicodedata.normalize("NFKC", str(text)).strip()), None
    found = _BRACKETED.search(heading) or _TRAILING.search(heading)
    if found and found.start():
        heading, unit = heading[: found.start()], unit_name(found[found.lastindex or 0]) or None
    words = re.findall(r"[^\W_]+", _WORD_BREAK.sub(" ", heading).lower())
    return _JOINED.get("".join(words), "_".join(words)), unit


def attribute_name(text: object) -> str:
    """One spelling for an attribute: "Response Time (ms)" and "ResponseTime" are "response_time".

    Args:
        text: a heading or a user's key.

    Returns:
        Lower-case words joined by underscores, without the unit.

    Examples:
        >>> attribute_name("Response Time (ms)")
        'response_time'
    """
    return split_heading(text)[0]
