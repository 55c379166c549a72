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
    def tokens(self) -> int | None:
        return sum_known([self.input, self.output])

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


def amount(value: object) -> float | None:
    """A figure from a stranger's file, if it is one that can be added up."""
    return value if isinstance(value, int | float) and value is not True and 0 <= value < 1e15 else None


def count(value: object) -> int | None:
    return None if (found := amount(value)) is None else int(found)


def usage_of(
    input: object = None,
    cached: object = None,
    output: object = None,
    reasoning: object = None,
    cost: object = None,
    basis: CostBasis = CostBasis.CHARGED,
) -> Usage:
    return Usage(count(input), count(cached), count(output), count(reasoning), amount(cost), basis)


def _larger[N: (int, float)](a: N | None, b: N | None) -> N | None:
    return a if b is None or (a is not None and a >= b) else b


def fuller_usage(a: Usage, b: Usage) -> Usage:
    """Two accounts of the same calls, either of which may have missed some."""
    if a is NO_USAGE or b is NO_USAGE:
        return b if a is NO_USAGE else a
    cost = _larger(a.cost, b.cost)
    return Usage(
        _larger(a.input, b.input),
        _larger(a.cached, b.cached),
        _larger(a.output, b.output),
        _larger(a.reasoning, b.reasoning),
        cost,
        a.basis if cost == a.cost else b.basis,
    )
