"""Tokens and cost."""

from collections.abc import Iterable
from enum import IntEnum

from msgspec import Struct


class CostBasis(IntEnum):
    """How far a cost can be trusted. A sum has the weakest basis of its parts."""

    CHARGED = 0
    ESTIMATE = 1
    FLOOR = 2


class Usage(Struct, frozen=True, gc=False):
    """`input` includes `cached`, and `output` includes `reasoning`."""

    input: int | None = None
    cached: int | None = None
    output: int | None = None
    reasoning: int | None = None
    cost: float | None = None
    basis: CostBasis = CostBasis.CHARGED

    @property
    def cache_share(self) -> float | None:
        return self.cached / self.input if self.input and self.cached is not None else None

    @property
    def reasoning_share(self) -> float | None:
        return self.reasoning / self.output if self.output and self.reasoning is not None else None


NO_USAGE = Usage()


def sum_known[N: (int, float)](values: Iterable[N | None]) -> N | None:
    known = [value for value in values if value is not None]
    return sum(known) if known else None


def total_usage(usages: Iterable[Usage]) -> Usage:
    parts = list(usages)
    return Usage(
        sum_known([part.input for part in parts]),
        sum_known([part.cached for part in parts]),
        sum_known([part.output for part in parts]),
        sum_known([part.reasoning for part in parts]),
        sum_known([part.cost for part in parts]),
        max([part.basis for part in parts], default=CostBasis.CHARGED),
    )
