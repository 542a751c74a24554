"""Mixtures of normal distributions over the innovations, as proposals and as MCMC moves.

Evidence usually bears on a few directions, so a component differs from a round normal only along
a few axes. That keeps fits from a thousand draws useful in hundreds of dimensions.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

SCOUTS = ((1.0, 0.35), (2.0, 0.2), (3.0, 0.2), (4.5, 0.15), (8.0, 0.1))
"""Widths and shares of the round normals that look for distant regions."""


@dataclass(frozen=True)
class Cluster:
    """A normal with ``variances`` along the orthonormal rows of ``axes``, and ``bulk`` across."""

    share: float
    mean: np.ndarray
    axes: np.ndarray
    variances: np.ndarray
    bulk: float


class Mixture:
    """Each cluster at three widths, for heavy tails, and a ``scouting`` share of round normals."""

    def __init__(self, size: int, clusters: Sequence[Cluster] = (), scouting: float = 0.0) -> None:
        self._axes = np.concatenate([np.empty((0, size)), *(c.axes for c in clusters)])
        self._offsets = np.concatenate([[], *(c.axes @ c.mean for c in clusters)])[:, None]
        rounds = (
            [(w, p * scouting) for w, p in SCOUTS] if scouting else [(1.0, 1.0)][len(clusters) :]
        )
        count = len(rounds) + 3 * len(clusters)
        shares, self._outer = np.zeros(count), np.ones(count)
        self._means, spreads = np.zeros((count, size)), np.ones((count, len(self._axes)))
        for k, (width, share) in enumerate(rounds):
            shares[k], self._outer[k], spreads[k] = share, width, width
        first = 0
        for k, cluster in zip(range(len(rounds), count, 3), clusters, strict=True):
            v = cluster.variances
            wider = [v, v * (1 + 2 / np.sqrt(max(len(v), 1))), np.maximum(2 * v, 1.0)]
            self._outer[k : k + 3] = np.sqrt([cluster.bulk, cluster.bulk, max(cluster.bulk, 1.0)])
            spreads[k : k + 3] = self._outer[k : k + 3, None]
            spreads[k : k + 3, first : first + len(v)] = np.sqrt(wider)
            shares[k : k + 3] = (1 - scouting) * cluster.share * np.array([0.65, 0.25, 0.1])
            self._means[k : k + 3] = cluster.mean
            first += len(v)

        outer = self._outer[:, None]
        self.size, self._shares, self._stretch = size, shares / shares.sum(), (spreads - outer).T
        self._is_prior = not (clusters or scouting)
        # A component's log-density over the prior's is linear in z, |z|^2 and the squares along
        # the axes, so one product of matrices gives all of them.
        self._coefficients = np.hstack(
            [self._means / outer**2, 0.5 - 0.5 / outer**2, 0.5 * (outer**-2 - spreads**-2)]
        )
        volume = size * np.log(self._outer) + np.log(spreads / outer).sum(1)
        centre = 0.5 * (self._means**2).sum(1) / self._outer**2
        self._constants = (np.log(self._shares) - volume - centre)[:, None]

    def components(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Random components, in no particular order."""
        return np.searchsorted(np.cumsum(self._shares[:-1]), rng.random(count))

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        if self._is_prior:
            return rng.standard_normal((self.size, count))
        chosen = np.repeat(np.arange(len(self._shares)), rng.multinomial(count, self._shares))
        return self._means.T.take(chosen, 1) + self._noise(chosen, rng)

    def _noise(self, chosen: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        noise = rng.standard_normal((self.size, len(chosen)))
        along = self._stretch.take(chosen, 1) * (self._axes @ noise)
        noise *= self._outer[chosen]
        noise += self._axes.T @ along
        return noise

    def _terms(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        along = self._axes @ z - self._offsets
        features = np.concatenate([z, np.einsum("ij,ij->j", z, z)[None], along * along])
        terms = self._coefficients @ features
        terms += self._constants
        top = terms.max(0)
        terms -= top
        return np.exp(np.maximum(terms, -700.0, out=terms), out=terms), top

    def log_ratio(self, z: np.ndarray) -> np.ndarray | float:
        """The log-density over that of the standard normal."""
        if self._is_prior:
            return 0.0
        terms, top = self._terms(z)
        return np.log(terms.sum(0)) + top

    def move(
        self, z: np.ndarray, step: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """A step that is reversible for the mixture, and `log_ratio` before it.

        It is autoregressive about a component that may have made z. A step of 1 is a new draw.
        """
        terms, top = self._terms(z)
        total = terms.sum(0)
        own = (np.cumsum(terms[:-1], 0) < total * rng.random(len(total))).sum(0)
        chosen = np.where(step < 1, own, self.components(len(total), rng))
        centre = self._means.T.take(chosen, 1)
        moved = centre + np.sqrt(1 - step**2) * (z - centre) + step * self._noise(chosen, rng)
        return moved, np.log(total) + top


def fit(
    z: np.ndarray, weights: np.ndarray, routes: np.ndarray, spare: int, repeats: int = 1
) -> list[Cluster]:
    """Fit a cluster to the weighted draws of each route, and split up to ``spare`` times.

    The draws may be ``repeats`` states of each particle, which are worth less than new ones.
    """
    matter = weights > 1e-5 * weights.max()
    weights = weights / weights[matter].sum()
    groups = [np.flatnonzero(matter & (routes == route)) for route in np.unique(routes[matter])]
    queue, clusters = [(z.take(group, 1), weights[group]) for group in groups], []
    for points, w in queue:
        cluster, apart = _describe(points, w, repeats)
        if apart is None or len(queue) >= len(groups) + 2 * spare:
            clusters.append(cluster)
        else:
            queue += [(points.compress(side, 1), w[side]) for side in (apart, ~apart)]
    # Small regions get more than their share, since a share may have been underestimated.
    roots = np.sqrt([cluster.share for cluster in clusters])
    shares = 0.5 * (roots**2 + roots / roots.sum())
    return [replace(cluster, share=share) for cluster, share in zip(clusters, shares, strict=True)]


def _describe(
    z: np.ndarray, weights: np.ndarray, repeats: int
) -> tuple[Cluster, np.ndarray | None]:
    """A normal fit, and a split of the draws if they seem to lie in separate regions."""
    share = float(weights.sum())
    w = weights / share
    mean, count = z @ w, 1 / (w @ w) / repeats**0.9
    centred = z - mean[:, None]
    variances, axes = np.linalg.eigh((centred * w) @ centred.T)

    # Sampling noise alone spreads equal variances this far (Marchenko and Pastur).
    noise = 1.25 * np.sqrt((len(z) + 1) / count)  # with room for related particles
    ceiling, floor = (1 + noise) ** 2, (1 - noise) ** 2 * (noise < 0.6)
    bulk = float(np.minimum(variances, 2 * ceiling).mean()) if len(z) > 12 and count > 20 else 1.0
    bulk = bulk if abs(bulk - 1) > 0.1 else 1.0
    high, low = variances > bulk * ceiling, (variances < bulk * floor) & (floor > 0)
    corrected = np.where(low, variances / (1 - min(noise, 0.6) ** 2) ** 2, variances)
    kept = np.maximum(corrected[high | low], 1e-14)
    cluster = Cluster(share, mean, axes.T[high | low], kept, max(bulk, 1e-14))

    # A weight with a single convex region cannot widen the prior in any direction.
    if variances[-1] > 1.3 * ceiling and count > 20:
        widest = axes[:, -3:].T @ centred
        apart = _two_means(z, w, widest[-1] > 0)
        if 0 < apart.sum() < len(w):
            split = sum(_entropy(widest.compress(side, 1), w[side]) for side in (apart, ~apart))
            if split < _entropy(widest, w):
                return cluster, apart
    # A minor region hardly widens the fit, but lies far from it in the direction of the mean.
    along, reach = mean @ centred, np.linalg.norm(mean)
    apart = along < -reach * max(0.5 * reach, 4.5, 5 * np.sqrt(w @ along**2) / reach)
    return cluster, apart if apart.any() else None


def _entropy(x: np.ndarray, w: np.ndarray) -> float:
    """What these points add to the entropy of a mixture in which they are one normal."""
    share = w.sum()
    centred = x - (x @ w / share)[:, None]
    covariance = (centred * w) @ centred.T / share + 0.05 * np.eye(len(x))
    return float(share * (0.5 * np.linalg.slogdet(covariance)[1] - np.log(share)))


def _two_means(z: np.ndarray, w: np.ndarray, side: np.ndarray) -> np.ndarray:
    for _ in range(4):
        a, b = (z @ (w * part) / (w @ part) for part in (side, ~side))
        side = (a - b) @ z > (a @ a - b @ b) / 2
    return side
