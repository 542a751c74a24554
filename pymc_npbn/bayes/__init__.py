"""The plan on PyTensor. This is the only part of the package that imports PyMC."""
