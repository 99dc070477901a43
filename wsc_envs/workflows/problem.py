"""A workflow, its candidate services and an SLA."""

import functools
import hashlib
import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from servicezoo_core.checks import choice, number, whole
from servicezoo_core.immutable import Immutable
from servicezoo_core.io.display import html_table
from servicezoo_core.io.files import FilePath, blaming
from servicezoo_core.streams import checked_seed
from wsc_envs.catalogs import Catalog, attribute_name, probability_unit
from wsc_envs.catalogs.headings import KNOWN_KINDS, QWS_UNITS
from wsc_envs.workflows.aggregation.aggregate import aggregate
from wsc_envs.workflows.aggregation.attributes import (
    WEIGHTED_BY_DEFAULT,
    by_attribute,
    checked_weights,
    describe_attribute,
)
from wsc_envs.workflows.aggregation.chance import Chance, success
from wsc_envs.workflows.aggregation.formula import Formula
from wsc_envs.workflows.blocks import Block
from wsc_envs.workflows.candidates import as_catalog, assign_candidates, refusing_replay
from wsc_envs.workflows.composition import WorkflowComposition
from wsc_envs.workflows.problem_file import read_problem, write_problem
from wsc_envs.workflows.sla import MAX_BOUNDS, Bound, Check, Constraint, Measure, parse_sla
from wsc_envs.workflows.workflow import Workflow, load_workflow

TIGHTNESS = {"loose": 0.3, "medium": 0.6, "tight": 0.9}


class WorkflowProblem(Immutable):
    """Bind one service to each task, for the highest utility that keeps every bound.

    Args:
        workflow: a `Workflow`, a block, or the path of a file that `load_workflow` reads.
        catalog: a `Catalog` or its path. Its task column, if any, gives the candidates. Otherwise each
            task is dealt `n_services` (by default 10) by `seed`; with no catalog, they are drawn like QWS's.
        sla: bounds such as "response_time<=2s", "availability>=95%" or "expected cost<=10".
        tightness: in place of `sla`, a number in [0, 1] or a key of `TIGHTNESS`. It is always feasible.
        constrained: the attributes that `tightness` bounds; by default the first three with a weight.
        weights: by attribute; by default equal, over those of `WEIGHTED_BY_DEFAULT` that there are.
        kinds: how attributes aggregate ("time", "sum", "product", "min", "mean"), where names do not tell.
        units: the units that the catalog does not state.

    Examples:
        >>> from wsc_envs.workflows import Parallel, Sequence
        >>> WorkflowProblem(Sequence("pay", Parallel("pack", "bill")), sla="response_time <= 1.5 s")
        WorkflowProblem(3 tasks, 30 services, response_time <= 1500 ms)
    """

    @refusing_replay
    def __init__(
        self,
        workflow: Workflow | Block | FilePath,
        catalog: Catalog | FilePath | None = None,
        sla: str | Iterable[str] | None = None,
        *,
        tightness: float | str | None = None,
        constrained: Iterable[str] | None = None,
        n_services: int | None = None,
        weights: Mapping[str, float] | None = None,
        kinds: Mapping[str, str] | None = None,
        units: Mapping[str, str] | None = None,
        seed: int | None = 0,
    ) -> None:
        if isinstance(workflow, str | os.PathLike):
            workflow = load_workflow(workflow)
        self.workflow = workflow if isinstance(workflow, Workflow) else Workflow(workflow)
        self.tasks = self.workflow.tasks
        catalog, clauses = as_catalog(catalog, units), parse_sla(sla)
        if clauses and tightness is not None:
            raise ValueError("give the SLA's bounds or a tightness, not both")
        if constrained is not None and tightness is None:
            raise ValueError("`constrained` names the attributes that a tightness bounds; give one too")
        offered = tuple(QWS_UNITS) if catalog is None else catalog.attributes
        weights = _default_weights(offered) if weights is None else by_attribute("weights", weights)
        if constrained is None:
            constrained = [] if tightness is None else [name for name in weights if weights[name]][:3]
        constrained = [*map(attribute_name, [constrained] if isinstance(constrained, str) else constrained)]
        wanted = dict.fromkeys([*weights, *constrained, *(clause.attribute for clause in clauses)])
        names = [choice("attribute", name, offered) for name in wanted]
        kinds = {choice("attribute", name, offered): k for name, k in by_attribute("kinds", kinds).items()}
        if catalog is not None:  # the rows dealt below might hide what the whole column shows
            chances = [name for name in names if (kinds.get(name) or KNOWN_KINDS.get(name)) == "product"]
            catalog = catalog.with_units({name: probability_unit(catalog, name) for name in chances})

        self.services, self.counts = assign_candidates(
            self.tasks, catalog, names, n_services, checked_seed(seed)
        )
        self.first = np.cumsum(self.counts) - self.counts  # each task's first row of `services`
        self.attributes = tuple(describe_attribute(self.services, name, kinds.get(name)) for name in names)
        self.weights = checked_weights(self.attributes, weights)
        self.stated_weights = [float(weights.get(name, 0)) for name in names]  # saved, as scaling rounds
        self.burdens = np.column_stack([one.burden(self.services[one.name]) for one in self.attributes])
        self.lowest = np.minimum.reduceat(self.burdens, self.first)  # [task, attribute]
        self.highest = np.maximum.reduceat(self.burdens, self.first)
        # The utility scales `measures`. `reported` differs for a probability: the mean, not the mean log.
        self.measures = tuple(
            self._measure(column, self._formula(column, True)) for column in range(len(names))
        )
        chance = success(self.workflow)
        self.reported = tuple(
            self._measure(measure.column, chance) if one.kind == "product" and chance.mixtures else measure
            for one, measure in zip(self.attributes, self.measures, strict=True)
        )

        bounds = [clause.bound(self.attributes[names.index(clause.attribute)]) for clause in clauses]
        if isinstance(tightness, str):
            tightness = TIGHTNESS[choice("tightness", tightness, TIGHTNESS)]
        self.tightness = None if tightness is None else number("tightness", tightness, 0, 1)
        if self.tightness is not None:
            bounds = self._tightened(
                [names.index(name) for name in dict.fromkeys(constrained)], self.tightness
            )
        self.sla = tuple(bounds)
        self.constraints = tuple(map(self._constraint, bounds))
        for array in (self.counts, self.first, self.weights, self.burdens, self.lowest, self.highest):
            array.flags.writeable = False
        self._finish()

    def _formula(self, column: int, expected: bool) -> Formula:
        return aggregate(self.workflow, self.attributes[column].kind, expected=expected)

    def _measure(self, column: int, formula: Formula | Chance) -> Measure:
        best, worst = (float(formula(ends[:, column])) for ends in (self.lowest, self.highest))
        if not worst < 1e100:
            raise ValueError(f"the values of {self.attributes[column].name} are too large to add up")
        return Measure(column, formula, best, worst)

    def _constraint(self, bound: Bound) -> Constraint:
        column = self.attributes.index(bound.attribute)
        measure = (
            self.reported[column] if bound.expected else self._measure(column, self._formula(column, False))
        )
        if not measure.exact:
            raise ValueError(
                f"{bound}: the workflow has too many execution paths to take this expectation exactly. "
                "Drop 'expected', to bound every path"
            )
        limit = min(float(bound.attribute.burden(bound.limit)), 2 * measure.worst + 1)
        # A bound that is met exactly must not be broken by rounding.
        rounding = 1e-12 * (abs(limit) + measure.worst) + 1e-15 * (1 + abs(bound.attribute.top))
        return Constraint(bound, measure, limit + rounding)

    def _tightened(self, columns: list[int], tightness: float) -> list[Bound]:
        """Bounds that slide, by rank within each task, from the worst candidates to one good binding."""
        whole("the number of constrained attributes", len(columns), 1, MAX_BOUNDS)
        allowed = np.empty((len(self.tasks), len(columns)))
        for task in range(len(self.tasks)):
            burdens = self.burdens[self.rows(task)][:, columns]
            ordered = np.sort(burdens, axis=0)
            ranks = np.column_stack(list(map(np.searchsorted, ordered.T, burdens.T)))
            anchor = ranks[np.lexsort((ranks.sum(axis=1), ranks.max(axis=1)))[0]]
            places = tightness * anchor + (1 - tightness) * (len(burdens) - 1)
            for place, (rank, values) in enumerate(zip(places, ordered.T, strict=True)):
                allowed[task, place] = np.interp(rank, np.arange(len(values)), values)
        bounds = []
        for column, burdens in zip(columns, allowed.T, strict=True):
            attribute = self.attributes[column]
            bounds.append(
                Bound(attribute, attribute.precise_value(float(self._formula(column, False)(burdens))))
            )
        return bounds

    def rows(self, task: int) -> slice:
        """The rows of `services` that are a task's candidates."""
        return slice(self.first[task], self.first[task] + self.counts[task])

    @property
    def exact(self) -> bool:
        """False if an aggregate is only a bound: see `caveat`."""
        return not self.caveat

    @property
    def caveat(self) -> str:
        """Why the problem is not `exact`; empty if it is."""
        if not self.workflow.exact:
            return "the workflow's runs are overcounted (see its notes)"
        exact = all(one.exact for one, weight in zip(self.measures, self.weights, strict=True) if weight)
        return "" if exact else "there are too many execution paths"

    @functools.cached_property
    def digest(self) -> str:
        """A hash of all that decides the optimum."""
        tables = self.burdens, self.counts, self.weights
        described = repr((self.measures, self.constraints, self.exact)).encode()
        return hashlib.sha256(b"".join([described, *(table.tobytes() for table in tables)])).hexdigest()

    @property
    def slopes(self) -> np.ndarray:
        """The utility that one unit of each aggregate burden costs; 0 for a constant attribute."""
        spans = np.array([measure.span for measure in self.measures])
        return np.divide(self.weights, spans, out=np.zeros(len(spans)), where=spans > 0)

    def burdens_of(self, bindings: np.ndarray) -> np.ndarray:
        """[attribute, task, n], of bindings [n, task]."""
        if bindings.dtype.kind not in "iu" or ((bindings < 0) | (bindings >= self.counts)).any():
            raise ValueError("each task's entry in a binding must be the number of one of its candidates")
        return self.burdens[self.first + bindings.astype(np.int64)].T

    def violations(self, bindings: np.ndarray) -> np.ndarray:
        """[n, bound] in [-1, 1], of bindings [n, task]. A kept bound's is at most 0."""
        burdens, violations = self.burdens_of(bindings), np.empty((len(bindings), len(self.constraints)))
        for place, one in enumerate(self.constraints):
            reached = one.measure.formula(burdens[one.measure.column])
            violations[:, place] = (reached - one.ceiling) / one.excess
        return violations.clip(-1, 1)

    def scores(self, bindings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The utilities [n] and the `violations` of bindings [n, task]."""
        burdens, utility = self.burdens_of(bindings), np.zeros(len(bindings))
        for measure, slope in zip(self.measures, self.slopes, strict=True):  # Alrifai and Risse (2009)
            utility += slope * (measure.worst - measure.formula(burdens[measure.column]))
        return utility.clip(0, 1), self.violations(bindings)

    def assess(self, binding: Any) -> WorkflowComposition:
        """Score one binding: each task's candidate number, in the order of `tasks` or in a dict by name."""
        if isinstance(binding, Mapping) and set(binding) == set(self.tasks):
            binding = [binding[task] for task in self.tasks]
        binding = np.asarray(binding)
        if binding.shape != self.counts.shape:
            raise ValueError(
                f"a binding needs one candidate number for each of the {len(self.tasks):,} tasks"
            )
        (utility,), (violations,) = self.scores(binding[None])
        burdens = self.burdens_of(binding[None])[:, :, 0]

        def value(measure: Measure) -> Any:
            return self.attributes[measure.column].precise_value(
                float(measure.formula(burdens[measure.column]))
            )

        checks = tuple(
            Check(one.bound, value(one.measure), bool(violation <= 0))
            for one, violation in zip(self.constraints, violations, strict=True)
        )
        earned = float(quality(utility, violations))
        qos = {
            one.name: float(value(measure))
            for one, measure in zip(self.attributes, self.reported, strict=True)
        }
        return WorkflowComposition(self, tuple(binding.tolist()), float(utility), earned, qos, checks)

    def save(self, path: FilePath, *, overwrite: bool = False) -> None:
        """Write the file that `load_workflow_problem` reads. It holds the candidates' rows."""
        write_problem(self, path, overwrite)

    def summary(self) -> dict[str, Any]:
        """What the problem is made of, as JSON values."""
        return {
            "workflow": self.workflow.name,
            "tasks": len(self.tasks),
            "services": len(self.services),
            "real_services": int(self.services.real.sum()),
            "attributes": {
                one.name: {"kind": one.kind, "unit": one.unit, "weight": weight}
                for one, weight in zip(self.attributes, self.weights.tolist(), strict=True)
            },
            "settings": [setting._asdict() for setting in self.workflow.settings()],
            "tightness": self.tightness,
        }

    def __repr__(self) -> str:
        sla = "; ".join(map(str, self.sla)) or "no SLA"
        return f"WorkflowProblem({len(self.tasks):,} tasks, {len(self.services):,} services, {sla})"

    def _repr_html_(self) -> str:
        rows = [
            (one.name, one.kind, weight, *(one.show(one.precise_value(end)) for end in (m.best, m.worst)))
            for one, weight, m in zip(self.attributes, self.weights.tolist(), self.reported, strict=True)
        ]
        return html_table(
            repr(self), ["attribute", "kind", "weight", "best expected", "worst expected"], rows
        )


def quality(utility: np.ndarray, violations: np.ndarray) -> np.ndarray:
    """The utility where every bound is kept, and otherwise minus the mean violation."""
    broken = violations.clip(0).sum(axis=-1)
    return np.where(broken > 0, -broken / max(violations.shape[-1], 1), utility)


def load_workflow_problem(path: FilePath) -> WorkflowProblem:
    """Read what `WorkflowProblem.save` wrote. Everything in it is checked as if a user had passed it.

    Args:
        path: the .npz file.

    Returns:
        The problem, with its candidates and SLA.

    Examples:
        >>> import tempfile
        >>> from wsc_envs.workflows import Sequence
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     WorkflowProblem(Sequence("pay", "ship")).save(f"{folder}/order.npz")
        ...     load_workflow_problem(f"{folder}/order.npz")
        WorkflowProblem(2 tasks, 20 services, no SLA)
    """
    arguments = read_problem(path)
    with blaming(path):
        return WorkflowProblem(**arguments)


def _default_weights(offered: tuple[str, ...]) -> dict[str, float]:
    return dict.fromkeys([name for name in WEIGHTED_BY_DEFAULT if name in offered] or offered, 1.0)
