"""Quasi-random forward draws of a plan under construction, one column at a time."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from pymc_npbn.numerics.prob import Prob
from pymc_npbn.plan.chain import Chain
from pymc_npbn.plan.steps import Conditional, Own, Plan
from pymc_npbn.tape import Kernel, Real, kernel
from pymc_npbn.tape.parallel import on_threads, run_kernel

_BITS = 17
_BLOCK, _TASK = 1024, 2**15


@cache
def _directions(dimensions: int) -> np.ndarray:
    """Sobol's points at the powers of two, from which all others follow by exclusive or."""
    from scipy.stats import qmc

    engine, points = qmc.Sobol(dimensions, scramble=False, bits=32), []
    for bit in range(_BITS):
        engine.fast_forward(2**bit - engine.num_generated)
        points.append(engine.random()[0])
    return (np.array(points).T * 2.0**32).astype(np.uint32)


def sobol(dimension: int) -> np.ndarray:
    """Two neighbouring coordinates of Sobol's sequence, end to end, with random digital shifts.

    Two shifts of one coordinate would share its flaws, which would then pass for signal.
    """
    points = np.random.default_rng(dimension).integers(2**32, size=(2, 1), dtype=np.uint32)
    directions = _directions(1 + 2 ** max(5, dimension.bit_length()))
    for pair in directions[dimension : dimension + 2].T:
        points = np.hstack([points, points ^ pair[:, None]])
    return (points.ravel() + 0.5) * 2.0**-32


def cross_products(program: Kernel, sets: np.ndarray, count: int) -> np.ndarray:
    """The mean product of each of a program's first ``count`` results with each result.

    ``sets`` is (input, set, draw), and there is one matrix for each set.
    """
    rows = sets.shape[2]
    size = min(rows, _TASK)

    def total(inputs: np.ndarray) -> np.ndarray:
        products, out = np.zeros((count, program.results)), np.empty((program.results, _BLOCK))
        for start in range(0, size, _BLOCK):
            program(inputs[:, start : start + _BLOCK], out)
            products += out[:count] @ out.T
        return products

    tasks = [x[:, k : k + size] for x in sets.swapaxes(0, 1) for k in range(0, rows, size)]
    totals = np.reshape(on_threads(total, tasks), (sets.shape[1], -1, count, program.results))
    return totals.sum(axis=1) / rows


class Draws:
    """Normal scores of nodes, each computed on first use and freed after its last.

    The two halves of a column are independent sets of draws. A node's Sobol coordinate is its
    place among the network's nodes, so editing an arc changes only its descendants' draws.
    """

    size = 2 * 2**_BITS

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self.coordinate = {name: k for k, name in enumerate(plan.graph.margins)}
        self._children = Counter(arc.parent for arc in plan.graph.arcs)
        self._nodes: dict[str, np.ndarray] = {}
        self._recent: dict[Conditional, np.ndarray] = {}

    def seeds(self, names: Sequence[str]) -> dict[str, int]:
        """The coordinates of these nodes and their ancestors, parents first."""
        return {name: self.coordinate[name] for name in self._plan.ancestors(names)}

    def finish(self, name: str, fixed: bool) -> None:
        """Note that a node is planned. It is drawn now if its parent conditionals are at hand.

        One that is not ``fixed``, because a random r bears on it, is never drawn.
        """
        if name not in self._children or not fixed:
            self._release(name)
        elif self._recent:
            self._node(name)
        self._recent.clear()

    def _release(self, name: str) -> None:
        for parent in self._plan.steps[name].parents:
            if parent in self._children:
                self._children[parent] -= 1
                if not self._children[parent]:
                    self._nodes.pop(parent, None)

    def _node(self, name: str) -> np.ndarray:
        if name not in self._nodes:
            missing = [n for n in self._plan.ancestors([name], self._nodes) if n not in self._nodes]
            for other in missing:
                self._nodes[other] = self._draw(other)
                self._release(other)
        return self._nodes[name]

    def _draw(self, name: str) -> np.ndarray:
        def draw(chain: Chain, uniform: Real) -> list[Real]:
            chain.draw(name, Prob.of(uniform))
            return [chain[name].score]

        uniforms = sobol(self.coordinate[name])
        program, inputs = self.prepare(draw, self._plan.steps[name].parents, uniforms)
        return run_kernel(program, inputs)[0].astype(np.float32)

    def scores(self, conditionals: Sequence[Conditional], names: Sequence[str]) -> np.ndarray:
        """The scores of conditionals of the nodes ``names``. Costly ones are kept for a while."""
        program, inputs = self.prepare(lambda c: [c.get(x).score for x in conditionals], names)
        columns = run_kernel(program, inputs)
        for conditional, column in zip(conditionals, columns, strict=True):
            if conditional.error:
                self._recent.setdefault(conditional, column)
        return columns

    def prepare(
        self, formula: Callable[..., Sequence[Real]], names: Sequence[str], *extra: np.ndarray
    ) -> tuple[Kernel, np.ndarray]:
        """The program and inputs of ``formula(chain, *extra)``, where the chain knows ``names``."""
        nodes = {Own(name): self._node(name) for name in names}
        known: dict[Conditional, np.ndarray] = {**nodes, **self._recent}  # type: ignore[dict-item]

        def seeded(*columns: Real) -> Sequence[Real]:
            chain = Chain(self._plan)
            for conditional, score in zip(known, columns, strict=False):
                chain.assume(conditional, Prob.from_score(score))
            return formula(chain, *columns[len(known) :])

        inputs = np.array([*known.values(), *extra], float)
        return kernel(seeded, len(inputs)), inputs
