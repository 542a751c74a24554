"""The interview: which question comes next, in words, and what its answer means for r."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass

from pymc_npbn.elicitation import measures
from pymc_npbn.errors import about
from pymc_npbn.network import Network
from pymc_npbn.spec.graph import Arc

_MEASURES: dict[str, Callable[[Network, Arc], measures.Measure]] = {
    "concordance": lambda _, arc: measures.concordance_measure(arc.family),
    "exceedance": measures.exceedance_measure,
    "correlation": measures.correlation_measure,
    "ratio": measures.ratio_measure,
}


@dataclass(frozen=True)
class Question:
    """What to ask about one arc. Printing it gives the words and the range.

    Attributes
    ----------
    kind
        ``"concordance"``, ``"exceedance"``, ``"correlation"`` or ``"ratio"``.
    range
        The least and the greatest admissible answer; None while it depends on open questions.
    """

    parent: str
    child: str
    kind: str
    text: str
    range: tuple[float, float] | None

    def __str__(self) -> str:
        if self.range is None:
            return self.text
        return f"{self.text} The answer must lie in {measures.interval(*self.range)}."


def questions(net: Network, kind: str = "exceedance") -> list[Question]:
    """One question for each arc that has no r, in the order in which to ask them.

    Parameters
    ----------
    net
        A network with arcs that were added without r.
    kind
        What the expert assesses:

        - ``"concordance"``: the probability that two cases, alike in the earlier parents, rank
          the same way on the child as on this parent.
        - ``"exceedance"``: the probability that the child is above its median, given that its
          parents up to this one are above theirs.
        - ``"correlation"``: the unconditional rank correlation of the child and this parent.
        - ``"ratio"``: that correlation over the first parent's, which is itself asked for.
    """
    return list(_open_questions(net, kind))


def next_question(net: Network, kind: str = "exceedance") -> Question | None:
    """The first of `questions`, which always has its range, or None when all are answered."""
    return next(_open_questions(net, kind), None)


def admissible_range(
    net: Network, parent: str, child: str, kind: str = "exceedance"
) -> tuple[float, float]:
    """The least and the greatest answer that the earlier correlations allow for an arc."""
    arc = net.graph.arc(parent, child)
    with about(arc.subject):
        return _MEASURES[_known(kind)](net, arc).range


def answer(net: Network, parent: str, child: str, value: float, kind: str = "exceedance") -> float:
    """Set an arc's r to the one that an expert's answer implies, and return it.

    An answer outside the `admissible_range` is an error that gives the range.

    Examples
    --------
    >>> net = Network()
    >>> net.add_node("sleep")
    >>> net.add_node("fitness")
    >>> net.add_arc("sleep", "fitness")
    >>> round(answer(net, "sleep", "fitness", 0.75, "exceedance"), 3)
    0.69
    """
    arc = net.graph.arc(parent, child)
    with about(arc.subject):
        r = _MEASURES[_known(kind)](net, arc).solve(float(value))
    net.set_arc(parent, child, r)
    return r


def implied_answer(net: Network, parent: str, child: str, kind: str = "exceedance") -> float:
    """The answer that an arc's present r implies, to show an expert as a check."""
    arc = net.graph.arc(parent, child)
    with about(arc.subject):
        if not isinstance(arc.r, float):
            raise ValueError("its r is not a fixed number")
        return _MEASURES[_known(kind)](net, arc).at(arc.r)


def _known(kind: str) -> str:
    if kind not in _MEASURES:
        raise ValueError(f"unknown kind of question {kind!r}; choose from {', '.join(_MEASURES)}")
    return kind


def _open_questions(net: Network, kind: str) -> Iterator[Question]:
    _known(kind)
    for name in net.graph.order():
        for arc in net.graph.arcs_into(name):
            if arc.r is None:
                asked, limits = "correlation" if kind == "ratio" and not arc.given else kind, None
                with about(arc.subject), suppress(measures.UnansweredError):
                    limits = _MEASURES[asked](net, arc).range
                yield Question(arc.parent, arc.child, asked, _words(arc, asked), limits)


def _words(arc: Arc, kind: str) -> str:
    parent, child, given = arc.parent, arc.child, arc.given
    if kind == "concordance":
        alike = f" that have the same {_listed(*given)}" if given else ""
        return (
            f"Take two independent cases{alike}. What is the probability that the one with "
            f"the higher {parent} also has the higher {child}?"
        )
    if kind == "exceedance":
        above = "are each above their medians" if given else "is above its median"
        return (
            f"Suppose that {_listed(*given, parent)} {above}. What is the probability that "
            f"{child} is above its median too?"
        )
    if kind == "correlation":
        return f"Over all cases, what is the rank correlation of {child} and {parent}?"
    return (
        f"Over all cases, what is the ratio of the rank correlation of {child} and {parent} "
        f"to that of {child} and {given[0]}?"
    )


def _listed(*names: str) -> str:
    return f"{', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else names[0]
