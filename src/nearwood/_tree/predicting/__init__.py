"""Finding the leaves that rows reach. `packed_tree.next_node` is the one step that every traversal takes."""

from .decision_path import path_matrix
from .fractional import LeafWeights
from .predictor import Predictor

__all__ = ["LeafWeights", "Predictor", "path_matrix"]
