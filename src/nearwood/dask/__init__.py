"""Data larger than memory: the same exact trees and neighbours, on Dask."""

from importlib.util import find_spec

if not (find_spec("dask") and find_spec("distributed")):
    raise ImportError('nearwood.dask needs Dask: pip install "nearwood[dask]".', name="distributed")

from .api import fit
from .neighbors import PartitionedNeighbors
from .prediction import kneighbors, predict, predict_proba

__all__ = ["PartitionedNeighbors", "fit", "kneighbors", "predict", "predict_proba"]
