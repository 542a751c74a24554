"""How deep is the corrosion in a pipeline that nobody has dug up?

The network's nodes are all hidden. What we have is a noisy probe of the soil and a count of
leaks, each attached to its node by an ordinary PyMC likelihood. The numbers are illustrative.
"""

import arviz as az
import pymc as pm
from scipy import stats

import pymc_npbn as npbn

PROBE_READINGS = [6.1, 5.4, 5.9]
LEAKS = 7


def pipeline():
    net = npbn.Network(copula="frank")
    net.add_node("soil pH", stats.norm(6.8, 0.7))
    net.add_node("coating", npbn.Ordinal(["bare", "worn", "sound"], [0.1, 0.3, 0.6]))
    net.add_node("pit depth", stats.lognorm(0.45, scale=2.5))  # mm
    net.add_node("wall", stats.norm(8, 0.5))  # mm
    net.add_arc("soil pH", "pit depth", -0.5)
    net.add_arc("coating", "pit depth", -0.6, copula="gumbel")
    net.add_function("thin", lambda wall, depth: wall - depth < 2, inputs=["wall", "pit depth"])
    return net


def main():
    net = pipeline()
    with net.to_pymc() as model:
        pm.Normal("probe", model["soil pH"], 0.5, observed=PROBE_READINGS)
        pm.Poisson("leaks", 0.25 * model["pit depth"] ** 2, observed=LEAKS)
        idata = pm.sample(random_seed=1)

    print(az.summary(idata, var_names=["soil pH", "pit depth"]))
    before, after = net.sample(100_000, random_seed=1), idata.posterior
    bare = (before["coating"] == "bare").mean(), (after["coating"] == 0).mean().item()
    thin = before["thin"].mean(), after["thin"].mean().item()
    for event, (prior, posterior) in {"a bare pipe": bare, "under 2 mm of wall": thin}.items():
        print(f"Chance of {event}: {prior:.1%} before the data, {posterior:.1%} after")


if __name__ == "__main__":
    main()
