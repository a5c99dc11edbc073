"""Finding the leaves that rows reach. `packed_tree.next_node` is the one step that every traversal takes."""

from .decision_path import path_matrix, paths_to
from .fractional import LeafWeights
from .packing import pack
from .predictor import Descents, Predictor

__all__ = ["Descents", "LeafWeights", "Predictor", "pack", "path_matrix", "paths_to"]
