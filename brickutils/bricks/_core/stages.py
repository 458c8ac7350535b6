"""A brick's life cycle as data: two stages, and the one way in which it goes through either."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import NamedTuple

from brickutils.bricks._core.laziness import LazyNone
from brickutils.graph._annotations import BrickAnnotation
from brickutils.graph._paths import path_of


class Step(NamedTuple):
    """A public method of bricks, and the attribute that says that it has run.

    Subclasses override those methods, so a step is always taken by calling one.
    """

    method: str
    flag: str

    def take(self, brick: BrickAnnotation) -> None:
        getattr(brick, self.method)()


class Stage(NamedTuple):
    """Settings go down from a brick to its children, and then the work comes up from them.

    Attributes:
        unset: What a lazy argument holds that the stage cannot do without.
        earlier: What must have been done before the settings go down.
    """

    settings: Step
    work: Step
    unset: LazyNone
    earlier: tuple[Step, ...] = ()

    def lacking(self, brick: BrickAnnotation, lazy: Sequence[str]) -> list[str]:
        """Return those of the ``lazy`` arguments that have no value yet."""
        return [x for x in dict.fromkeys(lazy) if getattr(brick, x, None) is self.unset]

    def check(self, brick: BrickAnnotation, lazy: Sequence[str]) -> None:
        """Refuse to start while one of the ``lazy`` arguments has no value."""
        if lacking := self.lacking(brick, lazy):
            raise ValueError(
                f"{path_of(brick)} cannot be {self.work.flag} without {', '.join(lacking)}. "
                "Pass each to the constructor, or set the attribute of that name."
            )

    def hand_down(self, brick: BrickAnnotation, hook: Callable[[], None]) -> None:
        """Have ``hook`` configure the children, and each of those its own."""
        hook()
        with ExitStack() as on_failure:
            # Set already, as the children's hooks may ask this brick for its sizes.
            setattr(brick, self.settings.flag, True)
            on_failure.callback(setattr, brick, self.settings.flag, False)
            for child in brick.children:
                self.settings.take(child)
            on_failure.pop_all()

    def complete(
        self,
        brick: BrickAnnotation,
        hook: Callable[[], None],
        first_time: Callable[[BrickAnnotation], None],
    ) -> None:
        """Take the steps that are still due, for ``brick`` and below it, and ``hook`` last.

        ``first_time`` does the work on each child, unless ``brick`` has been through this before.
        """
        for step in (*self.earlier, self.settings):
            if not getattr(brick, step.flag):
                step.take(brick)
        work_on = self.work.take if getattr(brick, self.work.flag) else first_time
        for child in brick.children:
            work_on(child)
        hook()
        setattr(brick, self.work.flag, True)


ALLOCATION = Stage(
    Step("push_allocation_config", "allocation_config_pushed"),
    Step("allocate", "allocated"),
    LazyNone.NoneAllocation,
)
INITIALIZATION = Stage(
    Step("push_initialization_config", "initialization_config_pushed"),
    Step("initialize", "initialized"),
    LazyNone.NoneInitialization,
    earlier=(ALLOCATION.work,),
)
