"""Variables that change, and loops as `with` blocks, for a pass that writes an algorithm. `promote` makes it SSA."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from slangdiff.ir.builder import Builder, Formula
from slangdiff.ir.nodes import TRUE, Block, Var, const
from slangdiff.ir.types import I32


class Cells:
    """Variables, which start as `values`."""

    def __init__(self, values: Sequence[Formula], names: Sequence[str]) -> None:
        self.b = values[0].builder
        self.slots = [self.b.alloc(x.value.type, (), name) for x, name in zip(values, names, strict=True)]
        self.set(values)

    def get(self) -> list[Formula]:
        return [Formula(self.b, self.b.load(slot)) for slot in self.slots]

    def set(self, values: Sequence[Formula]) -> None:
        for slot, x in zip(self.slots, values, strict=True):
            self.b.store(slot, (), x.value)

    def add(self, terms: Sequence[Formula]) -> None:
        self.set([x + term for x, term in zip(self.get(), terms, strict=True)])


@dataclass
class Pass:
    index: Formula
    stay: Formula  # set it to end the loop after this pass


@contextmanager
def repeat(b: Builder, count: int, name: str) -> Iterator[Pass]:
    this = Pass(Formula(b, Var(I32, name)), Formula(b, TRUE))
    with b.inside(Block((this.index.value,))) as body:
        yield this
        body.yields = (this.stay.value,)
    b.loop(const(I32, count), (), body)


def choose(condition: Formula, chosen: Sequence[Formula], others: Sequence[Formula]) -> list[Formula]:
    return [condition.select(x, y) for x, y in zip(chosen, others, strict=True)]
