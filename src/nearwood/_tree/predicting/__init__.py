"""Finding the leaves that rows reach."""

from .paths import path_matrix
from .predictor import Pieces, Predictor

__all__ = ["Pieces", "Predictor", "path_matrix"]
