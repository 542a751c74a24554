"""Networks and tables from files and from other programs."""

from pymc_npbn.io.convert import from_arc_table, from_banshee, from_networkx, to_networkx
from pymc_npbn.io.models import load
from pymc_npbn.io.reading import read_table
from pymc_npbn.io.writing import write_table

__all__ = [
    "from_arc_table",
    "from_banshee",
    "from_networkx",
    "load",
    "read_table",
    "to_networkx",
    "write_table",
]
