"""An expert's numbers as priors, updated by 25 inspections, and carried to a failure probability.

The figures are illustrative, and the inspections are simulated.
"""

import arviz as az
import numpy as np
import pymc as pm
from scipy import stats

import pymc_npbn as npbn


def pipeline(r_moisture, r_acidity, corrosion):
    net = npbn.Network(copula="gumbel")
    net.add_node("moisture", stats.beta(4, 6))
    net.add_node("acidity", npbn.Ordinal(["low", "medium", "high"], [0.5, 0.3, 0.2]))
    net.add_node("corrosion", corrosion)  # millimetres of wall lost
    net.add_arc("moisture", "corrosion", r_moisture)
    net.add_arc("acidity", "corrosion", r_acidity)
    return net


# Some moisture readings are missing, and the gauge cannot measure less than 0.5 mm.
rows = pipeline(0.7, 0.4, stats.gamma(3, scale=0.5)).sample(25, random_seed=1)
rows.loc[:3, "moisture"] = np.nan
thin = rows["corrosion"] < 0.5
rows["corrosion"] = rows["corrosion"].astype(object).mask(thin, npbn.Interval(upper=0.5))

with pm.Model():
    # The expert says "about 0.5, give or take 0.2" and "weaker, perhaps 0.3".
    r = pm.TruncatedNormal("r", [0.5, 0.3], 0.2, lower=-1, upper=1)
    shape, mean = pm.LogNormal("shape", np.log(3), 0.4), pm.LogNormal("mean", np.log(1.2), 0.3)
    net = pipeline(r[0], r[1], pm.Gamma.dist(shape, shape / mean))
    npbn.NPBN("inspections", net, observed=rows)
    prior = pm.sample_prior_predictive(2000, random_seed=1)
    idata = pm.sample(chains=4, random_seed=1)

print(az.summary(idata, var_names=["inspections_correlation", "shape", "mean"]))

failure, wet = {"corrosion": npbn.Interval(lower=4)}, {"moisture": 0.7}
before = npbn.PosteriorNetwork(net, prior, group="prior")
after = npbn.PosteriorNetwork(net, idata)
print("\nP(more than 4 mm lost | moisture 0.7)")
print("  from the expert alone:", before.probability(failure, wet, rtol=0.2, random_seed=1))
print("  with the inspections: ", after.probability(failure, wet, rtol=0.2, random_seed=1))
print("  at the posterior mean:", after.mean().probability(failure, wet, random_seed=1))
