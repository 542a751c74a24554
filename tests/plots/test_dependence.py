import numpy as np
import pytest
from scipy import stats

import pymc_npbn as npbn
from pymc_npbn import plots


def test_the_band_of_the_papers_first_figure():
    density = plots.copula("band", 0.8).collections[0].get_array()
    assert density.mean() == pytest.approx(1, abs=0.01)
    assert density[0, -1] == 0
    assert density[5, 5] == pytest.approx(2 * density[200, 200])


def test_normal_scale_gives_the_bivariate_normal(build):
    ax = plots.copula(build([("rain", "flow", 0.6)]).arcs[0], scale="normal")
    corners, density = ax.collections[0].get_coordinates(), ax.collections[0].get_array()
    rho = 2 * np.sin(np.pi * 0.1)
    known = stats.multivariate_normal(cov=[[1, rho], [rho, 1]])
    np.testing.assert_allclose(density, known.pdf((corners[1:, 1:] + corners[:-1, :-1]) / 2))
    assert ax.get_xlabel().startswith("rain")


@pytest.mark.parametrize("family", npbn.copulas.FAMILIES)
def test_every_family_is_drawn(family):
    density = plots.copula(family, -0.5).collections[0].get_array()
    assert density.mean() == pytest.approx(1, abs=0.05)


def test_surface_and_independence():
    assert plots.copula("frank", 0, surface=True).name == "3d"


@pytest.mark.parametrize("r", [1, None, 1.5])
def test_no_density(r):
    with pytest.raises(ValueError, match="r "):
        plots.copula("gaussian", r)


def test_three_matrices(flight_crew):
    net = flight_crew()
    rows = net.sample(200, random_seed=1)
    figure = plots.rank_matrices(npbn.validate(net, rows))
    erc, _, bnrc = (ax.images[0].get_array() for ax in figure.axes[:3])
    np.testing.assert_allclose(erc, rows.corr("spearman"), atol=1e-9)
    np.testing.assert_allclose(bnrc, net.rank_correlation(), atol=1e-9)
    np.testing.assert_allclose(plots.rank_matrices(net).axes[0].images[0].get_array(), bnrc)
