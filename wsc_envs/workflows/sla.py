"""Bounds on a workflow's end-to-end QoS, as people write them."""

import re
from collections.abc import Iterable
from decimal import MIN_EMIN, Context, Decimal
from typing import NamedTuple

from servicezoo_core.checks import number
from wsc_envs.catalogs import CERTAIN, attribute_name
from wsc_envs.catalogs.headings import CURRENCY, same_currency, split_heading, unit_name
from wsc_envs.workflows.aggregation.attributes import Attribute
from wsc_envs.workflows.aggregation.chance import Chance
from wsc_envs.workflows.aggregation.formula import Formula

MAX_BOUNDS = 12
NEGLIGIBLE = 1e-100  # a range below this counts as none, so that dividing by it cannot overflow
_MILLISECONDS = {"us": 1e-3, "ms": 1.0, "s": 1e3, "min": 6e4, "h": 3.6e6}
_WIDE = Context(prec=17, Emin=MIN_EMIN)
_BOUND = re.compile(
    r"(?P<expected>expected\s)?(?P<attribute>[^<>=≤≥]+)(?P<sign><=|>=|≤|≥)\s*"
    rf"(?P<currency>{CURRENCY})?\s*(?P<limit>\d*\.?\d+(?:e[-+]?\d{{1,17}})?)\s*"
    r"(?P<unit>1/s|[^\d\s.,<>=][^<>=]*)?",
    re.IGNORECASE,
)


class Bound(NamedTuple):
    """A limit in its attribute's unit, which holds on every execution path or else in expectation."""

    attribute: Attribute
    limit: float | Decimal  # a Decimal where a probability is too small for a float
    expected: bool = False

    @property
    def subject(self) -> str:
        sign = "<=" if self.attribute.less_is_better else ">="
        return f"{'expected ' * self.expected}{self.attribute.name} {sign}"

    def __str__(self) -> str:
        return f"{self.subject} {self.attribute.show(self.limit)}"

    def exactly(self) -> str:
        """Text that parses back to this very bound."""
        return f"{self.subject} {self.limit} {self.attribute.unit or ''}".strip()


class Measure(NamedTuple):
    """One aggregate, as a burden."""

    column: int  # of `WorkflowProblem.burdens`
    formula: Formula | Chance
    best: float  # with every task at its best candidate for this attribute
    worst: float

    @property
    def span(self) -> float:
        """The range of the aggregate, or 0 if it is constant."""
        return self.worst - self.best if self.worst - self.best > max(1e-12 * self.worst, NEGLIGIBLE) else 0.0

    @property
    def exact(self) -> bool:
        return isinstance(self.formula, Chance) or self.formula.exact


class Constraint(NamedTuple):
    bound: Bound
    measure: Measure
    ceiling: float  # the largest burden that keeps the bound

    @property
    def excess(self) -> float:
        """How far the worst binding is past the bound; a violation is a fraction of this."""
        return max(self.measure.worst - self.ceiling, NEGLIGIBLE)


class Check(NamedTuple):
    """A bound's verdict on one binding."""

    bound: Bound
    value: float | Decimal  # on the worst execution path, or in expectation if the bound says so
    kept: bool

    def row(self) -> tuple[str, str, str]:
        return str(self.bound), self.bound.attribute.show(self.value), "kept" if self.kept else "broken"


class Clause(NamedTuple):
    """A bound as written, before the catalog's units are known."""

    text: str
    attribute: str
    at_most: bool
    limit: float
    digits: str  # the limit as written
    unit: str | None
    expected: bool

    def bound(self, attribute: Attribute) -> Bound:
        if self.at_most != attribute.less_is_better:
            better, sign = ("less", "<=") if attribute.less_is_better else ("more", ">=")
            raise ValueError(f"{self.text!r}: {better} {attribute.name} is better, so bound it with {sign}")
        limit = self._converted(attribute)
        if attribute.kind == "product" and limit > attribute.top:
            raise ValueError(f"{self.text!r} asks for a probability above 100%. State its unit, as in 95%")
        if attribute.kind == "product" and limit < 1e-300 and (tiny := Decimal(self.digits)):
            factor = Decimal(attribute.top) / Decimal(CERTAIN[self.unit or str(attribute.unit)])
            return Bound(attribute, _WIDE.multiply(tiny, factor), self.expected)
        return Bound(attribute, limit, self.expected)

    def _converted(self, attribute: Attribute) -> float:
        if self.unit is None and attribute.unit == "%" and 0 < self.limit <= 1:
            raise ValueError(
                f"{self.text!r} is ambiguous, as {attribute.name} is in %. "
                f"Write {self.limit * 100:g}% or {self.limit:g}%"
            )
        if self.unit in (None, attribute.unit) or (
            _is_money(self.unit) and same_currency(self.unit, attribute.unit)
        ):
            return self.limit
        if self.unit in CERTAIN and attribute.unit in CERTAIN:
            return self.limit * CERTAIN[attribute.unit] / CERTAIN[self.unit]
        if self.unit in _MILLISECONDS and attribute.unit in _MILLISECONDS:
            return self.limit * _MILLISECONDS[self.unit] / _MILLISECONDS[attribute.unit]
        if attribute.unit is None:
            raise ValueError(
                f"{self.text!r} has a unit, but the catalog states none for {attribute.name}. "
                f"Pass --unit {attribute.name}=UNIT, or units={{{attribute.name!r}: UNIT}}"
            )
        raise ValueError(f"{self.text!r}: cannot convert {self.unit} to the catalog's {attribute.unit}")


def _is_money(unit: str | None) -> bool:
    """A currency alone. "$ per hour" is another unit than "$ per call"."""
    return re.fullmatch(CURRENCY, (unit or "").upper()) is not None


def parse_sla(sla: str | Iterable[str] | None) -> list[Clause]:
    """Texts such as "response_time <= 2 s" or "expected cost <= 10"."""
    texts = [] if sla is None else [sla] if isinstance(sla, str) else sla
    if not isinstance(texts, list | tuple) or len(texts) > MAX_BOUNDS:
        raise ValueError(f"an SLA is a list of up to {MAX_BOUNDS} bounds such as 'response_time<=2000'")
    return [_clause(text) for text in texts]


def _clause(text: str) -> Clause:
    found = _BOUND.fullmatch(text.strip()) if isinstance(text, str) and len(text) < 2000 else None
    if not found:
        raise ValueError(
            f"cannot read the bound {text!r:.80}. Write one bound with <= or >=, and a number with no comma: "
            "'response_time<=2000', 'response_time<=2s', 'availability>=95%' or 'expected cost<=10'"
        )
    stated = split_heading(found["attribute"])[1], found["currency"], found["unit"]
    units = {unit_name(unit) for unit in stated if unit}
    if len(units) > 1:
        raise ValueError(f"{text!r} states two units; keep the one after the number")
    limit = number(f"the limit of {text!r}", float(found["limit"]))
    name, at_most = attribute_name(found["attribute"]), found["sign"] in ("<=", "≤")
    return Clause(
        text, name, at_most, limit, found["limit"], units.pop() if units else None, bool(found["expected"])
    )
