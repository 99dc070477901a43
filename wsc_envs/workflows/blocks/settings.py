"""A workflow's branch probabilities and loop counts, by name."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from servicezoo_core.checks import choice, number
from wsc_envs.workflows.blocks.chart import Chart, Split
from wsc_envs.workflows.blocks.net import INCLUSIVE
from wsc_envs.workflows.blocks.tree import Block, Choice, Loop, distinct

_BY_CHANCE = (
    "The loop {!r} has a count, and no branches. To repeat it by chance, give its flow back an attribute "
    'such as probability="0.2" in the BPMN file, or build it as a Chart.'
)


class Setting(NamedTuple):
    """One number of a workflow.

    Attributes:
        kind: "probability" of a branch, "loop" for a count, or "most" for the most rounds of a loop by
            chance that a bound on every path covers.
        name: what `Workflow.with_settings` knows it by.
        default: nobody stated it, so it is assumed.
    """

    kind: str
    name: str
    value: float
    default: bool


def named(root: Block) -> Block:
    """The tree with a name of its own on each choice, choosing gateway and loop."""
    choices: list[str | None] = []
    for block in root.walk():
        if isinstance(block, Choice):
            choices.append(block.name)
        elif isinstance(block, Chart):
            choices += [split.gateway.name for split in block.splits.values()]
    loops = [block.name for block in root.walk() if isinstance(block, Loop)]
    for_choice, for_loop = (
        iter(distinct(name or f"{word} {n}" for n, name in enumerate(names, 1)))
        for word, names in (("choice", choices), ("loop", loops))
    )

    def renamed(block: Block, name: str) -> Block:
        return block if block.name == name else block._with(name=name)

    def change(block: Block) -> Block:
        if isinstance(block, Chart):
            places = enumerate(block.parts)
            parts = tuple(
                renamed(part, next(for_choice)) if n in block.splits else part for n, part in places
            )
            return block if parts == block.parts else block._with(parts=parts)
        if isinstance(block, Choice | Loop):
            return renamed(block, next(for_choice if isinstance(block, Choice) else for_loop))
        return block

    return _rebuilt(root, change)


def _rebuilt(block: Block, change: Callable[[Block], Block]) -> Block:
    """The tree with `change` applied to each block, in the order of `walk`."""
    block = change(block)
    parts = tuple(_rebuilt(part, change) for part in block.parts)
    return block if parts == block.parts else block._with(parts=parts)


def _most_names(root: Block) -> dict[tuple[Chart, int], str]:
    """Each loop of a chart is named after its gateway, unless a counted loop has that name."""
    taken = [str(block.name) for block in root.walk() if isinstance(block, Loop)]
    loops = [(block, place) for block in root.walk() if isinstance(block, Chart) for place in block.most]
    names = distinct([*taken, *(chart.net.names[place] for chart, place in loops)])
    return dict(zip(loops, names[len(taken) :], strict=True))


def _branch_names(split: Choice | Split) -> list[str]:
    return [
        f"{(split.gateway if isinstance(split, Split) else split).name}/{label}" for label in split.labels
    ]


def _independent(split: Choice | Split) -> bool:
    return isinstance(split, Split) and split.gateway.kind == INCLUSIVE


def listed(root: Block) -> Iterator[Setting]:
    """Every setting of a named tree."""
    most_names = _most_names(root)
    for block in root.walk():
        splits: list[Any] = list(block.splits.values()) if isinstance(block, Chart) else []
        for split in [block] if isinstance(block, Choice) else splits:
            implied = split.stated.count(None) == 1 and not _independent(split)
            for name, chance, stated in zip(
                _branch_names(split), split.probabilities, split.stated, strict=True
            ):
                yield Setting("probability", name, chance, stated is None and not implied)
        if isinstance(block, Loop):
            yield Setting("loop", str(block.name), block.count, block.stated is None)
        elif isinstance(block, Chart):
            for place, most in block.most.items():
                yield Setting("most", most_names[block, place], most, place not in block.stated_most)


def changed(root: Block, probabilities: Mapping[str, float] | None, loops: Mapping[str, int] | None) -> Block:
    """A named tree with other settings."""
    rows, most_names = list(listed(root)), _most_names(root)
    try:
        chances = _resolved("branch", [row.name for row in rows if row.kind == "probability"], probabilities)
    except ValueError as error:
        if counted := [row.name for row in rows if row.kind == "loop" and row.default]:
            raise ValueError(f"{error}\n{_BY_CHANCE.format(counted[0])}") from None
        raise
    counts = _resolved("loop", [row.name for row in rows if row.kind != "probability"], loops)

    def change(block: Block) -> Block:
        if isinstance(block, Loop) and block.name in counts:
            return block.counted(counts[block.name])
        if isinstance(block, Choice) and (stated := _restated(block, chances)):
            return Choice(*block.parts, probabilities=stated, labels=block.labels, name=block.name)
        if isinstance(block, Chart):
            flows = list(block.flows)
            for split in block.splits.values():
                for flow, chance in zip(split.flows, _restated(split, chances), strict=False):
                    flows[flow] = flows[flow]._replace(probability=chance)
            most = {
                place: counts[name] for place in block.most if (name := most_names[block, place]) in counts
            }
            if most or tuple(flows) != block.flows:
                return block._with(flows=flows, most=block.stated_most | most)
        return block

    return _rebuilt(root, change)


def _resolved(what: str, names: list[str], given: Mapping[str, Any] | None) -> dict[str, Any]:
    result = {}
    for text, value in (given or {}).items():
        if not names:
            raise ValueError(f"cannot set {text!r}: the workflow has no {what}")
        key = " ".join(str(text).split()).casefold()
        found = [name for name in names if f"/{name.casefold()}".endswith(f"/{key}")]
        if len(found) > 1 and text not in names:
            raise ValueError(f"{text!r} could be any of {', '.join(found[:10])}; give the whole name")
        name = found[0] if len(found) == 1 else choice(what, text, names)
        if name in result:
            raise ValueError(f"the {what} {name!r} is set twice")
        result[name] = value
    return result


def _restated(split: Choice | Split, chances: Mapping[str, float]) -> list[float | None]:
    """What is stated of each branch once these chances are set; empty if none is among them."""
    names = _branch_names(split)
    given = {
        place: number(f"the probability of {name}", chances[name], 0, 1)
        for place, name in enumerate(names)
        if name in chances
    }
    if not given:
        return []
    if _independent(split):
        return [given.get(place, stated) for place, stated in enumerate(split.stated)]
    others = [place for place in range(len(names)) if place not in given]
    former = sum(split.probabilities[place] for place in others)
    if former and any(split.stated[place] is not None for place in others):
        left = max(1 - sum(given.values()), 0.0)
        given |= {place: left * split.probabilities[place] / former for place in others}
    return [given.get(place) for place in range(len(names))]
