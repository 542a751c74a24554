"""How each kind of margin is written in a model file."""

from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, PlainValidator
from scipy.interpolate import PPoly

from pymc_npbn.margins import Empirical, ExpertQuantiles, Margin, Ordinal, QuantileScale
from pymc_npbn.margins.compound import Censored, Inflated
from pymc_npbn.margins.named import Named, named
from pymc_npbn.margins.ordinal import Counts
from pymc_npbn.margins.tabulated import Axis, Tabulated


class Record(BaseModel):
    """A part of a file. Unknown keys are mistakes, and nothing is coerced."""

    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False, defer_build=True)


def _unbounded(value: Any) -> float:
    if value not in ("inf", "-inf") and not (type(value) in (int, float) and abs(value) < 1e309):
        raise ValueError('expected a number, "inf" or "-inf"')
    return float(value)


def _level(value: Any) -> Any:
    if not isinstance(value, str | int | float):
        raise ValueError("a level is text, a number, true or false")
    return value


type Unbounded = Annotated[float, PlainValidator(_unbounded, json_schema_input_type=float | str)]
type Level = Annotated[Any, PlainValidator(_level, json_schema_input_type=str | float | bool)]


class ScipyRecord(Record):
    kind: Literal["scipy"]
    family: str
    parameters: dict[str, Unbounded] = Field(default_factory=dict)

    def margin(self) -> Margin:
        return named(self.family, self.parameters)


class EmpiricalRecord(Record):
    kind: Literal["empirical"]
    values: list[float]
    tails: Literal["lower", "upper", "both"] | None = None
    tail_share: float = 0.1

    def margin(self) -> Margin:
        return Empirical(self.values, self.tails, self.tail_share)


class OrdinalRecord(Record):
    kind: Literal["ordinal"]
    levels: list[Level]
    probabilities: list[float]

    def margin(self) -> Margin:
        return Ordinal(self.levels, self.probabilities)


class CountsRecord(Record):
    kind: Literal["counts"]
    label: str
    levels: list[int | float]
    probabilities: list[float]

    def margin(self) -> Margin:
        return Counts(self.levels, self.probabilities, self.label)


class ExpertRecord(Record):
    kind: Literal["expert"]
    values: list[float]
    probabilities: list[float] = [0.05, 0.5, 0.95]
    lower: float | None = None
    upper: float | None = None
    log: bool = False

    def margin(self) -> Margin:
        if not len(set(self.probabilities)) == len(self.probabilities) == len(self.values):
            raise ValueError("each value needs a probability of its own")
        quantiles = dict(zip(self.probabilities, self.values, strict=True))
        return ExpertQuantiles(quantiles, self.lower, self.upper, self.log)


class TableRecord(Record):
    kind: Literal["table"]
    label: str
    lower: Unbounded
    upper: Unbounded
    centre: float
    spread: float = Field(gt=0)
    knots: list[float] = Field(min_length=4)
    pieces: list[Annotated[list[float], Field(min_length=8, max_length=8)]]

    def margin(self) -> Margin:
        if not (self.lower < self.upper and (np.diff(self.knots) > 0).all()):
            raise ValueError("the table's bounds and knots must increase")
        axis = Axis(self.lower, self.upper, self.centre, self.spread)
        return Tabulated(axis, PPoly(np.transpose(self.pieces), self.knots), self.label).checked()


class CensoredRecord(Record):
    kind: Literal["censored"]
    base: "MarginRecord"
    lower: Unbounded = -np.inf
    upper: Unbounded = np.inf

    def margin(self) -> Margin:
        return Censored(self.base.margin(), self.lower, self.upper)


class InflatedRecord(Record):
    kind: Literal["inflated"]
    base: "MarginRecord"
    at: float
    share: float

    def margin(self) -> Margin:
        return Inflated(self.base.margin(), self.at, self.share)


type MarginRecord = Annotated[
    ScipyRecord
    | EmpiricalRecord
    | OrdinalRecord
    | CountsRecord
    | ExpertRecord
    | TableRecord
    | CensoredRecord
    | InflatedRecord,
    Field(discriminator="kind"),
]


def _number(x: float) -> float | str:
    return float(x) if np.isfinite(x) else str(float(x))


def _entry(kind: str, **fields: Any) -> dict[str, Any]:
    return {"kind": kind} | {key: value for key, value in fields.items() if value is not None}


def describe(margin: Margin) -> dict[str, Any] | None:
    """A margin as JSON data; None for the quantile scale."""
    if margin.parameters:
        raise ValueError("its margin has a PyMC variable as a parameter, which cannot be saved")
    if not type(margin).__module__.startswith("pymc_npbn."):
        raise ValueError(f"its margin is a {type(margin).__name__}, which cannot be saved")
    match margin:
        case QuantileScale():
            return None
        case Named():
            parameters = {key: _number(x) for key, x in margin.arguments.items()}
            return _entry("scipy", family=margin.family, parameters=parameters)
        case Empirical():
            tails = {"tails": margin.tails, "tail_share": margin.tail_share} if margin.tails else {}
            return _entry("empirical", **tails, values=margin.values.tolist())
        case Ordinal():
            levels = {"levels": margin.levels, "probabilities": margin.probabilities.tolist()}
            if isinstance(margin, Counts):
                return _entry("counts", label=margin.label, **levels)
            return _entry("ordinal", **levels)
        case ExpertQuantiles():
            stated = {"probabilities": [*margin.quantiles], "values": [*margin.quantiles.values()]}
            bounds = {"lower": margin.lower, "upper": margin.upper}
            return _entry("expert", **stated, **bounds, log=margin.log or None)
        case Tabulated():
            axis = {key: _number(x) for key, x in vars(margin.axis).items()}
            curve = {"knots": margin.curve.x.tolist(), "pieces": margin.curve.c.T.tolist()}
            return _entry("table", label=margin.label, **axis, **curve)
        case Censored():
            lower, upper = _number(margin.lower), _number(margin.upper)
            return _entry("censored", lower=lower, upper=upper, base=describe(margin.base))
        case Inflated():
            return _entry("inflated", at=margin.at, share=margin.share, base=describe(margin.base))
    raise ValueError(f"its margin {margin} cannot be saved")
