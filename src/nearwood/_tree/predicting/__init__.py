"""Finding the leaves that rows reach."""

from .decision_path import path_matrix
from .predictor import Pieces, Predictor

__all__ = ["Pieces", "Predictor", "path_matrix"]
