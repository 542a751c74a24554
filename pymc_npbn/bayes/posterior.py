"""From a posterior of a network's parameters back to its questions."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import pytensor.tensor as pt
import xarray as xr
from pytensor.compile import Mode
from pytensor.graph import ancestors
from pytensor.graph.replace import vectorize_graph
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.op import RNGConsumerOp

from pymc_npbn.arguments import positive_share, whole_number
from pymc_npbn.bayes.distribution import labelled_parameters
from pymc_npbn.bayes.parameters import bind
from pymc_npbn.engines.probability import Probability, log_evidence
from pymc_npbn.engines.results import encoded_columns, posterior_group
from pymc_npbn.errors import ConvergenceError, about
from pymc_npbn.spec.evidence import Point, Quantile, Stated, resolve

if TYPE_CHECKING:
    from pymc_npbn.network import Network


_FEWEST_EFFECTIVE = 25


@dataclass(frozen=True)
class UncertainProbability(Probability):
    """A probability whose ``value`` is its mean over the parameters' posterior.

    Attributes
    ----------
    standard_error
        The Monte Carlo error of that mean, which is not the parameters' uncertainty.
    interval
        The equal-tailed credible interval, which holds a share ``ci_prob`` of the posterior.
    draws, weights
        The probability under each parameter draw that was used, and that draw's weight.
    """

    interval: tuple[float, float]
    ci_prob: float
    draws: np.ndarray = field(repr=False, compare=False)
    weights: np.ndarray = field(repr=False, compare=False)

    def __str__(self) -> str:
        return (
            f"{self.value:.3g} ({100 * self.ci_prob:g}% credible interval {self.interval[0]:.3g} "
            f"to {self.interval[1]:.3g}, standard error {self.standard_error:.2g})"
        )


class PosteriorNetwork:
    """A network whose correlations and margins are uncertain.

    Parameters
    ----------
    net
        A network with PyMC variables as parameters.
    idata
        The result of sampling the model that those variables belong to.
    row
        Where parameters vary by row, the position of the row whose parameters are meant.
    group
        ``"prior"`` answers the same questions from prior draws.
    """

    def __init__(
        self, net: "Network", idata: Any, *, row: int | None = None, group: str = "posterior"
    ) -> None:
        if group not in idata:
            raise ValueError(f"the result has no group {group!r}")
        self._net, samples = net.copy(), idata[group]
        self._plan = net.plan
        columns = []
        for subject, parameter in labelled_parameters(self._plan):
            with about(subject):
                columns.append(_draws_of(parameter, samples, row))
        if not columns:
            raise ValueError("no correlation or margin of this network is a PyMC variable")
        self._whole = [column.dtype.kind in "iub" for column in columns]
        self._draws = np.column_stack(columns).astype(float)

    def __len__(self) -> int:
        """The number of parameter draws."""
        return len(self._draws)

    def __getitem__(self, draw: int) -> "Network":
        """The ordinary network of one draw, counted chain after chain."""
        return self._at(self._draws[draw])

    def mean(self) -> "Network":
        """The ordinary network at the posterior mean. It leaves the uncertainty out."""
        mean = self._draws.mean(axis=0)
        return self._at(np.where(self._whole, mean.round(), mean))

    def _at(self, parameters: np.ndarray) -> "Network":
        net, rest = self._net.copy(), iter(parameters.tolist())
        for arc in self._plan.random:
            net.set_arc(arc.parent, arc.child, next(rest))
        for name, margin in self._plan.graph.margins.items():
            if margin.parameters:
                net.set_margin(name, bind(margin, rest))
        return net

    def _weighed(
        self, given: Stated, do: Stated, rng: np.random.Generator
    ) -> Iterator[tuple["Network", float]]:
        """In random order, the networks that allow the evidence, with its log-density."""
        self._plan.graph.require([*(given or ()), *(do or ())])
        refusals = []
        for draw in rng.permutation(len(self)):
            net = self[draw]
            plan = net.plan
            try:  # a random margin's support may exclude the evidence in some draws only
                log_weight = log_evidence(plan, given, do=do, random_seed=rng) if given else 0.0
                for name, item in resolve(plan.graph, given).items():
                    if isinstance(item, Point) and given and not isinstance(given[name], Quantile):
                        log_weight += float(plan.graph.margins[name].log_density(item.value))
                if log_weight == -np.inf:
                    raise ValueError(f"the evidence on {list(given or ())} has probability zero")
            except ValueError as error:
                refusals.append(error.with_traceback(None))
            else:
                yield net, log_weight
        if len(refusals) == len(self):
            raise refusals[0]

    def _collect(
        self,
        weighed: Iterator[tuple["Network", float]],
        answer: Callable[["Network"], Any],
        enough: Callable[[list[Any], np.ndarray], bool],
    ) -> tuple[list[Any], np.ndarray]:
        """Answers and their weights, until there are enough or the draws run out."""
        answers, log_weights = [], []
        for net, log_weight in weighed:
            answers.append(answer(net))
            log_weights.append(log_weight)
            weights = np.exp(np.subtract(log_weights, max(log_weights)))
            weights /= weights.sum()
            if enough(answers, weights):
                return answers, weights
        if _effective(weights) < min(_FEWEST_EFFECTIVE, len(self) / 2):
            raise ConvergenceError(
                f"the evidence leaves {_effective(weights):.0f} effective draws of the parameters "
                f"out of {len(self)}; sample more, or add it to the model with to_pymc(given)"
            )
        return answers, weights

    def condition(
        self,
        given: Stated = None,
        *,
        do: Stated = None,
        draws: int = 1000,
        chains: int = 4,
        networks: int = 400,
        random_seed: Any = None,
    ) -> xr.DataTree:
        """Draw from the nodes given evidence, over the parameters' uncertainty.

        The evidence bears on the parameters too: each of their draws is weighed by its density.

        Parameters
        ----------
        given, do, draws, chains, random_seed
            As for `Network.condition`.
        networks
            The effective number of parameter draws to use. Those of one network stay together in
            a chain, so that ArviZ's effective sample size accounts for them.
        """
        rng, networks = np.random.default_rng(random_seed), whole_number("networks", networks, 1)
        draws, chains = whole_number("draws", draws, 1), whole_number("chains", chains, 1)
        nets, weights = self._collect(
            self._weighed(given, do, rng),
            lambda net: net,
            lambda _, weights: _effective(weights) >= networks,
        )
        places = (np.arange(draws * chains) + rng.random()) / (draws * chains)
        counts = np.bincount(weights.cumsum()[:-1].searchsorted(places))
        options = {"do": do, "chains": 1, "random_seed": rng, "progressbar": False}
        pieces = []
        for net, count in zip(nets, counts.tolist(), strict=False):
            if count:
                part = net.condition(given, draws=max(count, 100), **options)["posterior"]
                pieces.append({n: x[:count] for n, x in encoded_columns(net.graph, part).items()})
        columns = {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}
        attributes = part.attrs | {"effective_parameter_draws": _effective(weights)}
        group = posterior_group(nets[0].graph, columns, chains, attributes)
        return xr.DataTree.from_dict({"posterior": group})

    def probability(
        self,
        event: Mapping[str, Any] | str,
        given: Stated = None,
        *,
        do: Stated = None,
        ci_prob: float = 0.9,
        rtol: float = 0.05,
        networks: int = 400,
        random_seed: Any = None,
    ) -> UncertainProbability:
        """The probability of an event given evidence, with a credible interval.

        Parameters
        ----------
        event, given, do, random_seed
            As for `Network.probability`. The evidence weighs the parameter draws too.
        ci_prob
            The share of the posterior that the interval holds.
        rtol
            More parameter draws are used, while there are any, until the standard error is this
            share of the mean.
        networks
            The least effective number of parameter draws to use.
        """
        ci_prob, rtol = positive_share("ci_prob", ci_prob), positive_share("rtol", rtol)
        rng, networks = np.random.default_rng(random_seed), whole_number("networks", networks, 1)
        options: dict[str, Any] = {"do": do, "random_seed": rng, "progressbar": False}

        def collect(each: float, enough: Callable[..., bool]) -> tuple[np.ndarray, np.ndarray]:
            values, weights = self._collect(
                self._weighed(given, do, rng),
                lambda net: net.probability(event, given, rtol=each, **options).value,
                enough,
            )
            return np.array(values), weights

        def is_precise(values: list[float], weights: np.ndarray) -> bool:
            mean, error = _mean(np.array(values), weights)
            return _effective(weights) >= networks and error <= rtol * mean

        # Each network's own error widens the interval, by 3% if it is a quarter of the spread.
        pilot, _ = collect(0.02, lambda values, _: len(values) >= min(12, len(self)))
        spread = np.sqrt(max(np.var(np.log(pilot + 1e-300)) - 0.02**2, 0.0))
        values, weights = collect(float(np.clip(spread / 4, 0.004, 0.1)), is_precise)
        tails = [(1 - ci_prob) / 2, (1 + ci_prob) / 2]
        lower, upper = np.quantile(values, tails, weights=weights, method="inverted_cdf").tolist()
        return UncertainProbability(
            *_mean(values, weights), "posterior", (lower, upper), ci_prob, values, weights
        )


def _effective(weights: np.ndarray) -> float:
    return round(float(1 / (weights @ weights)), 6)


def _mean(values: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """A weighted mean and its standard error."""
    mean = float(weights @ values)
    return mean, float(np.linalg.norm(weights * (values - mean)))


def _draws_of(parameter: TensorVariable, samples: Any, row: int | None) -> np.ndarray:
    """A parameter's value in each draw, from the random variables that it is made of."""
    if all(parameter.type.broadcastable):
        parameter = parameter.squeeze()
    elif row is None or parameter.ndim > 1:
        raise ValueError("its parameter varies by row; choose one with row=")
    else:
        parameter = parameter[row]
    random = [v for v in ancestors([parameter]) if isinstance(v.owner_op, RNGConsumerOp)]
    sampled = {}
    for variable in filter(set(ancestors([parameter], blockers=random)).__contains__, random):
        if variable.name is None or variable.name not in samples:
            raise ValueError(f"it depends on {variable}, of which the result has no draws")
        values = samples[variable.name].transpose("chain", "draw", ...).values
        sampled[variable] = pt.constant(
            values.reshape(-1, *values.shape[2:]), dtype=variable.type.dtype
        )
    found = vectorize_graph(parameter, sampled).eval(mode=Mode(linker="py", optimizer="None"))
    return np.broadcast_to(found, samples.sizes["chain"] * samples.sizes["draw"])
