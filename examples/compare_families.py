"""Does dependence grow in one tail? Compare copula families by leave-one-out cross-validation.

The data are scikit-learn's measurements of cell nuclei in 569 breast masses.
"""

import arviz as az
import pymc as pm
from sklearn.datasets import load_breast_cancer

import pymc_npbn as npbn

NODES = ["mean radius", "radius error", "worst concavity"]
ARCS = [(NODES[0], NODES[1]), (NODES[0], NODES[2]), (NODES[1], NODES[2])]
rows = load_breast_cancer(as_frame=True).data[NODES]

fits = {}
for copula in ("gaussian", "gumbel", "clayton"):  # no tail dependence, upper, lower
    net = npbn.Network(copula=copula)
    for name in NODES:
        net.add_node(name, npbn.Empirical(rows[name]))
    with pm.Model():
        r = pm.Uniform("r", -1, 1, shape=len(ARCS))
        for k, arc in enumerate(ARCS):
            net.add_arc(*arc, r[k])
        npbn.NPBN("nuclei", net, observed=rows)
        fits[copula] = pm.sample(chains=4, random_seed=1)
        pm.compute_log_likelihood(fits[copula])

ranking = az.compare(fits)
print(ranking)
print(az.summary(fits[ranking.index[0]], var_names=["nuclei_correlation"]))
