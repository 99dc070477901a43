"""Pictures of workflows."""

from collections.abc import Mapping, Sequence

from matplotlib.collections import LineCollection, PatchCollection
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from servicezoo_core.io.display import new_figure, plot_text, printable
from wsc_envs.workflows.blocks import Block
from wsc_envs.workflows.blocks.layout import DOWN, GAP, STOP, TASK_HEIGHT, TASK_WIDTH, UP, Layout, Point

_INK, _UNBOUND, _BOUND, _CURRENT = "#44505c", "#f2f4f6", "#cfe6f7", "#ffd98a"
_CAPTION_INCHES = 0.2
_LETTERS = 18  # that fit across a task
_SMALLEST_FONT = 3.0


def workflow_figure(
    root: Block, services: Mapping[str, str] | None = None, captions: Sequence[str] = ()
) -> Figure:
    """A figure sized to the workflow."""
    layout = Layout(root)
    width, height = 0.8 * layout.width + 0.8, 0.8 * layout.height + 0.4
    shrink = min(1, 30 / max(width, height))
    figure = new_figure(max(width * shrink, 5), max(height * shrink, 1) + _CAPTION_INCHES * len(captions))
    draw_workflow(figure, root, services or {}, captions)
    return figure


def _short(text: str) -> str:
    text = printable(text)
    return plot_text(text if len(text) <= _LETTERS else f"{text[: _LETTERS - 7]}…{text[-6:]}")


def draw_workflow(
    figure: Figure,
    root: Block,
    services: Mapping[str, str],
    captions: Sequence[str],
    agents: Mapping[str, str] | None = None,
) -> None:
    """Draw each task with its service, or the agent that is about to bind it, above lines of text."""
    layout, agents = Layout(root), agents or {}
    figure.set_layout_engine("none")
    inches_wide, inches_high = figure.get_size_inches()
    footer = _CAPTION_INCHES * len(captions) / inches_high
    axes = figure.add_axes((0, footer, 1, 1 - footer), aspect="equal")
    width, height = layout.width + 4 * GAP, layout.height + GAP
    axes.set(xlim=(-2 * GAP, width - 2 * GAP), ylim=(-height / 2, height / 2))
    axes.set_axis_off()
    font = min(9.5 * min(inches_wide / width, inches_high * (1 - footer) / height), 11)

    def write(point: Point, text: str, **style: str) -> None:
        if font >= _SMALLEST_FONT:
            axes.text(*point, text, fontsize=font, **{"ha": "center", "va": "center", **style})  # type: ignore[arg-type]

    ends = [[(-GAP, 0), (0, 0)], [(layout.width, 0), (layout.width + GAP, 0)]]
    axes.add_collection(LineCollection([*layout.lines, *ends], colors=_INK, linewidths=0.8, zorder=1), False)
    axes.scatter([-GAP, layout.width + GAP], [0, 0], s=font**2, c=["white", _INK], edgecolors=_INK)
    boxes, colours = [], []
    for task, (x, y) in layout.tasks.items():
        boxes.append(Rectangle((x - TASK_WIDTH / 2, y - TASK_HEIGHT / 2), TASK_WIDTH, TASK_HEIGHT))
        colours.append(_CURRENT if task in agents else _BOUND if task in services else _UNBOUND)
        note = agents.get(task, services.get(task))
        write((x, y), _short(task) if note is None else f"{_short(task)}\n{_short(note)}")
    axes.add_collection(PatchCollection(boxes, facecolors=colours, edgecolors=_INK, linewidths=0.8), False)
    for x, y, wide, high, text in layout.loops:
        axes.add_patch(
            Rectangle((x, y), wide, high, fill=False, edgecolor=_INK, linestyle="--", linewidth=0.8)
        )
        write((x + 0.05, y + high - 0.03), text, ha="left", va="top")
    for symbol in dict.fromkeys(symbol for _, symbol in layout.marks):
        xs, ys = zip(*(point for point, kind in layout.marks if kind == symbol), strict=True)
        if symbol not in (UP, DOWN):
            shape = "o" if symbol == STOP else "D"
            axes.scatter(xs, ys, s=1.6 * font**2, marker=shape, c="white", edgecolors=_INK, linewidths=0.8)
        size = (0.3 if symbol in (UP, DOWN, STOP) else 0.6) * font**2
        fill, edge = ("white", _INK) if symbol == "o" else (_INK, None)
        axes.scatter(xs, ys, s=size, marker=symbol, c=fill, edgecolors=edge, linewidths=1)
    for point, text in layout.labels:
        write(point, _short(text), va="bottom")
    if captions:
        figure.text(
            0.02, 0.02, "\n".join(plot_text(printable(line)) for line in captions), fontsize=9, va="bottom"
        )
