"""The object that users hold."""

from pymc_npbn.network.questions import Network

__all__ = ["Network"]
