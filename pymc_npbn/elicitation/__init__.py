"""Correlations from an expert's answers, for any copula family."""

from pymc_npbn.elicitation.measures import concordance, r_from_concordance
from pymc_npbn.elicitation.protocol import (
    Question,
    admissible_range,
    answer,
    implied_answer,
    next_question,
    questions,
)

__all__ = [
    "Question",
    "admissible_range",
    "answer",
    "concordance",
    "implied_answer",
    "next_question",
    "questions",
    "r_from_concordance",
]
