"""Non-parametric Bayesian networks: any DAG, any margins, any copula.

Names load on first use, so that importing the package loads neither PyMC nor Matplotlib. They
are listed in ``__init__.pyi``.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__version__ = "0.1.0"
