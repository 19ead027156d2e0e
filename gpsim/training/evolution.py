"""Genetic programming on one fitness problem. Only this file knows DEAP."""

import random
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from math import floor
from statistics import fmean
from types import SimpleNamespace
from typing import Any, NamedTuple, Self

from deap import gp
from deap.tools import selection

from gpsim.formulas.kernel.program import flatten, heights
from gpsim.formulas.operators import OPERATORS, Tree, pack
from gpsim.model.settings import Settings

FIRST_HEIGHTS = 2, 5
MUTATION_HEIGHTS = 0, 3

Fitness = Callable[[Sequence[Tree]], list[float]]


class Generation(NamedTuple):
    kept: list[tuple[Tree, float]]  # The best few with their fitness, best first.
    mean_fitness: float
    mean_size: float
    new: int  # Distinct trees that the generation before lacks.


class State(NamedTuple):
    """All that an evolution needs in order to go on, as plain data."""

    stream: tuple[int, ...]  # With a generation's number, the seed of that generation's draws.
    population: list[Tree]
    fitness: dict[Tree, float]  # Of the population's trees.
    history: list[Generation]


def start(*stream: int) -> State:
    """An evolution with no generations yet, on the random stream that these numbers name."""
    return State(stream, [], {}, [])


def advance(state: State, score: Fitness, n_leaves: int, settings: Settings, generations: int) -> State:
    """Add some generations. Several short calls give the same state as one long one."""
    primitives = _primitives(n_leaves)
    fitness, history, trees = dict(state.fitness), list(state.history), state.population
    distinct = set(trees)
    population = [_Individual(map(primitives.nodes.get, tree)) for tree in trees]
    for individual, tree in zip(population, trees, strict=True):
        individual.tree, individual.fitness = tree, settings.discount(fitness[tree], len(tree))
    with _own_generator() as generator:
        for _ in range(generations):
            generator.seed(repr((*state.stream, len(history))))
            population = (
                _breed(population, primitives, settings) if population else _sow(primitives, settings)
            )
            trees = [individual.tree for individual in population]
            before, distinct = distinct, set(trees)
            new = distinct - before
            # Sorted trees that share subtrees lie together, which keeps the kernel's rows in cache.
            if unscored := sorted(new.difference(fitness)):
                fitness.update(zip(unscored, score(unscored), strict=True))
            values, sizes = [fitness[tree] for tree in trees], list(map(len, trees))
            worths = map(settings.discount, values, sizes) if settings.parsimony else values
            for individual, worth in zip(population, worths, strict=True):
                individual.fitness = worth
            kept = [(best.tree, fitness[best.tree]) for best in selection.selBest(population, settings.keep)]
            history.append(Generation(kept, fmean(values), fmean(sizes), len(new)))
    return State(state.stream, trees, {tree: fitness[tree] for tree in trees}, history)


class _Node(str):
    """A node's character in a Tree, with what DEAP reads of a primitive or a terminal."""

    __slots__ = "args", "arity", "ret"

    def __new__(cls, code: int) -> Self:
        return super().__new__(cls, pack([code]))

    def __init__(self, code: int) -> None:
        self.arity = OPERATORS[~code].arity if code < 0 else 0
        self.args, self.ret = (object,) * self.arity, object


class _Individual(gp.PrimitiveTree):
    __slots__ = "fitness", "tree"
    fitness: float
    tree: Tree

    # DEAP's own operators splice only whole subtrees, so its checks would be time lost.
    __init__ = list.__init__
    __setitem__ = list.__setitem__


def _primitives(n_leaves: int) -> SimpleNamespace:
    """What DEAP reads of a primitive set."""
    leaves, operators = list(map(_Node, range(n_leaves))), [_Node(~i) for i in range(len(OPERATORS))]
    return SimpleNamespace(
        ret=object,
        terminals={object: leaves},
        primitives={object: operators},
        terminalRatio=n_leaves / (n_leaves + len(operators)),
        nodes={node: node for node in leaves + operators},
    )


def _encode(individuals: list[_Individual]) -> list[_Individual]:
    for individual in individuals:
        individual.tree = "".join(individual)
    return individuals


def _sow(primitives: SimpleNamespace, settings: Settings) -> list[_Individual]:
    low, high = (min(height, settings.max_height) for height in FIRST_HEIGHTS)
    trees = (gp.genHalfAndHalf(primitives, low, high) for _ in range(settings.population))
    return _encode(list(map(_Individual, trees)))


def _grow(pset: SimpleNamespace, type_: type) -> list[_Node]:
    return gp.genGrow(pset, *MUTATION_HEIGHTS, type_)


def _breed(
    population: list[_Individual], primitives: SimpleNamespace, settings: Settings
) -> list[_Individual]:
    size, crossover = settings.population, settings.crossover
    variation = crossover + settings.mutation
    winners = iter(selection.selTournament(population, size + 1, settings.tournament))
    children: list[_Individual] = []
    parents: list[tuple[_Individual, ...]] = []
    while len(children) < size:
        draw, first = _stream.random(), next(winners)
        if draw < crossover:
            second = next(winners)
            children += gp.cxOnePoint(_Individual(first), _Individual(second))
            parents += [(first, second)] * 2
        else:
            child = _Individual(first)
            children += gp.mutUniform(child, _grow, primitives) if draw < variation else [child]
            parents.append((first,))
    children = _encode(children[:size])
    # gp.staticLimit's rule for a whole generation at once: a parent replaces a child that is too tall.
    for tall in (heights(*flatten([child.tree for child in children])) > settings.max_height).nonzero()[0]:
        children[tall] = _stream.choice(parents[tall])
    return children


class _Stream(threading.local):
    """Stands in for `random` inside DEAP, so that each thread's evolution has its own generator.

    A lock would not do, because other threads (Dask's among them) also draw from the global one.
    Outside an evolution it is the `random` module, as other users of DEAP expect.
    """

    def __init__(self) -> None:
        vars(self).update({name: getattr(random, name) for name in random.__all__})


_stream: Any = _Stream()
gp.random = selection.random = _stream


@contextmanager
def _own_generator() -> Iterator[random.Random]:
    generator = random.Random(0)
    uniform = generator.random

    def choice(options: Sequence[Any]) -> Any:
        return options[floor(uniform() * len(options))]  # Twice as fast as Random.choice.

    vars(_stream).update({name: getattr(generator, name, None) for name in random.__all__}, choice=choice)
    try:
        yield generator
    finally:
        _stream.__init__()
