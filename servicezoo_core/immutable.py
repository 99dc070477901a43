"""The base of problems, whose tables and solutions are derived once and then shared."""

from typing import Any, ClassVar, Self


class Immutable:
    """After `_finish`, assignment raises, since it would leave the derived tables behind."""

    how_to_change: ClassVar[str] = "make a new one"

    def _finish(self) -> None:
        self._made = True

    def __setattr__(self, name: str, value: Any) -> None:
        if "_made" in vars(self):
            remedy = self.how_to_change.format(name=name)
            raise AttributeError(f"a {type(self).__name__} never changes; {remedy}")
        super().__setattr__(name, value)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self
