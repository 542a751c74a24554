"""Opening a saved network."""

from os import PathLike
from pathlib import Path

from pymc_npbn.io.uninet import read_uninet
from pymc_npbn.network import Network


def load(path: str | PathLike[str], *, partial: bool = False) -> Network:
    """Open a file that `Network.save` wrote, or a UniNet network. No code in it is run.

    Parameters
    ----------
    path
        A ``.uninet`` file is read as UniNet's, and is never changed. Any other is a model file.
    partial
        Open a UniNet file that has unsupported parts, with a warning that names them. A node
        whose distribution is not supported is then on the quantile scale.
    """
    from pymc_npbn.storage import read_graph

    path = Path(path).expanduser()
    is_uninet = path.suffix.lower() == ".uninet"
    return Network.from_graph(read_uninet(path, partial) if is_uninet else read_graph(path))
