"""Model files: one versioned JSON format."""

from pymc_npbn.storage.files import read_graph, write_graph

__all__ = ["read_graph", "write_graph"]
