"""What `validate` found, as tables and in words."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from pymc_npbn.copulas import Family
from pymc_npbn.learning.goodness import cramer_von_mises

_CLAIMS = {
    "Gaussian determinant": "A Gaussian copula explains the overall strength of dependence",
    "Gaussian d-calibration": "A Gaussian copula explains the rank correlations",
    "network determinant": "The network has as much dependence as the data",
    "network d-calibration": "The network reproduces the data's correlation matrix",
    "semi-correlations": "Joined nodes depend on each other in each tail as the network says",
    "independences": "The independences that the graph implies hold",
    "arc correlations": "Each arc's r agrees with the data",
    "arc families": "No other family fits an arc clearly better",
}
_MOST_ADVICE = 3


@dataclass(frozen=True, repr=False, eq=False)
class Report:
    """A network checked against data. Print it for the findings in words.

    Attributes
    ----------
    erc, nrc, bnrc
        The rank correlations of the data, of their normal scores, and of the network.
    determinants
        Of the Pearson matrices that go with those three, as UniNet reports them.
    tests
        Per test: its ``value``, the band from ``lower`` to ``upper`` in which it passes, ``p``,
        ``passed``, and whether it ``counts`` in the verdict. The tests of the Gaussian copula
        count only for a Gaussian network.
    arcs
        Per arc: ``r`` beside ``r_data``, its estimate from these data, with ``p_r``; and the
        ``best`` family, with its r, its ``gain`` in log-likelihood and ``p_family``.
    independences
        Per ``node`` and ``other`` that the graph makes independent ``given`` the node's parents:
        the correlation ``r`` that is left, with its ``z`` and ``p``. The largest come first.
    semi_correlations
        Per pair: the scores' correlation where both are negative (``lower``) and where both are
        positive (``upper``), beside the network's.
    """

    erc: pd.DataFrame
    nrc: pd.DataFrame
    bnrc: pd.DataFrame
    determinants: pd.Series
    tests: pd.DataFrame
    arcs: pd.DataFrame
    independences: pd.DataFrame
    semi_correlations: pd.DataFrame
    level: float
    families: list[Family]
    scores: np.ndarray
    completed: bool

    @cached_property
    def cramer_von_mises(self) -> pd.DataFrame:
        """Per pair and family, the sum of (empirical - fitted copula)^2. Smaller is better."""
        return cramer_von_mises(list(self.erc.index), self.scores, self.families)

    @property
    def _strict(self) -> float:
        return self.level / self.tests["counts"].sum()

    @property
    def passed(self) -> bool:
        """The verdict. It allows for the number of tests, so it too holds the stated level."""
        return bool((self.tests["p"][self.tests["counts"]] > self._strict).all())

    @property
    def advice(self) -> list[str]:
        """The changes that would help most, best first by their gain in log-likelihood."""
        rows, found = self.scores.shape[1], []

        def clear(table: pd.DataFrame, p: str) -> pd.DataFrame:
            return table[table[p] * table[p].count() <= self.level]

        missing = clear(self.independences, "p")
        pairs = [frozenset(pair) for pair in zip(missing["node"], missing["other"], strict=True)]
        for row in missing[~pd.Index(pairs, dtype=object).duplicated()].itertuples():
            text = f"Join {row.other!r} -> {row.node!r}, with r near {row.r:.2f}."
            found.append((-rows / 2 * np.log1p(-min(row.r**2, 1 - 1e-12)), text))
        for row in clear(self.arcs, "p_family").itertuples():
            text = (
                f"Give {row.parent!r} -> {row.child!r} the {row.best} copula instead of "
                f"{row.copula}, with r near {row.best_r:.2f}."
            )
            found.append((row.gain, text))
        for row in clear(self.arcs, "p_r").itertuples():
            if row.given and len(missing):  # a missing arc among the parents would explain it
                continue
            text = (
                f"Change r of {row.parent!r} -> {row.child!r} from {row.r:.2f} to about "
                f"{row.r_data:.2f} (standard error {row.standard_error:.2g})."
            )
            gap = np.arctanh(np.clip(row.r, -0.9999, 0.9999)) - np.arctanh(row.r_data)
            found.append((rows * np.log(np.cosh(gap)), text))
        return [text for _, text in sorted(found, reverse=True)]

    def __repr__(self) -> str:
        size, rows = self.scores.shape
        verdict = "passes" if self.passed else "FAILS"
        lines = [
            f"The network {verdict} on {rows:,} rows of {size} columns (level {self.level:g})."
        ]
        counts = self.tests["counts"]
        lines += ["", *self._lines(self.tests[counts])]
        if not counts.all():
            lines += ["", "For comparison only, as this network is not Gaussian:"]
            lines += self._lines(self.tests[~counts])
        if (counts & (self.tests["p"] > self._strict) & ~self.tests["passed"]).any():
            lines += [
                "",
                "Doubtful: outside its own band, as one of so many tests may be by chance.",
            ]
        if self.completed:
            lines += ["", "Hidden cells (ordinal levels or blanks) were drawn from the network."]
        if advice := self.advice:
            lines += ["", "What would help most (one change may mend the others):"]
            lines += [f"  {k}. {text}" for k, text in enumerate(advice[:_MOST_ADVICE], 1)]
        return "\n".join(lines)

    def _lines(self, tests: pd.DataFrame) -> list[str]:
        lines = []
        for name, test in tests.iterrows():
            word = "pass" if test["passed"] else "doubtful" if test["p"] > self._strict else "FAIL"
            if not test["counts"]:
                word = "yes" if test["passed"] else "no"
            detail = f"p = {test['p']:.2g}" if test["p"] >= 1e-10 else "p < 1e-10"
            if name.startswith(("Gaussian", "network")):
                value, lower, upper = test[["value", "lower", "upper"]]
                detail = f"{name.split()[1]} {value:.4g}, band {lower:.4g} to {upper:.4g}"
            lines.append(f"  {word:9}{_CLAIMS[name]} ({detail}).")
        return lines
