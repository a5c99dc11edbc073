"""The classification tree of least training error at a given depth."""

import math
from typing import Any, NoReturn, Self

from ..._data.targets import warn_if_column_vector
from ..._data.validation import NONE, integer, interval
from ..._runtime import thread_count
from ..node_checks import require
from .classifier import TreeClassifier
from .parameters import CONSTRAINTS

_MAX_DEPTH = 10


class OptimalTreeClassifier(TreeClassifier):
    """The binary tree with the least weight of training errors, among all up to a depth.

    It is the best over every cut of a numeric column, every test of one level against the rest, and either
    side for missing cells. The search starts from CART's tree and only improves on it, so a split of CART's
    into two sets of levels stays if no such tree does better. A further level can take a hundred times as
    long to prove.

    Parameters
    ----------
    max_depth : int, default=3
        At most 10. Beyond 3 or 4, set a `time_limit`.
    ccp_alpha : float, default=0.0
        The price of a leaf, as a share of all weight. At 0.01, a split must put right over 1% of the rows.
    time_limit : float, default=None
        After this many seconds, return the best tree so far. Compiling does not count.
    class_weight : dict or "balanced", default=None
    categorical_features : "auto", "from_dtype", None, or names, positions or a mask, default="auto"
        "auto" takes text and categorical columns as categories.
    n_jobs : int, default=None
        Threads. None is every core that the process may use. A finished search gives the same tree with any.
    verbose : bool, default=False
        Show the best tree's cost and its gap as they fall.

    Attributes
    ----------
    optimality_gap_ : float
        No tree's cost is lower by more than this share of all weight. 0 means that this one is proven best.

    The other attributes are `DecisionTreeClassifier`'s.
    """

    _constraints = {
        "max_depth": integer(1, _MAX_DEPTH),
        "time_limit": NONE | interval("[0, inf)"),
    } | {
        name: CONSTRAINTS[name]
        for name in ("ccp_alpha", "class_weight", "categorical_features", "n_jobs", "verbose")
    }
    criterion = "gini"  # The measure in `tree_.impurity`. The search does not use it.

    max_depth: int
    time_limit: float | None
    verbose: bool

    def __init__(
        self,
        max_depth: int = 3,
        *,
        ccp_alpha: float = 0.0,
        time_limit: float | None = None,
        class_weight: Any = None,
        categorical_features: Any = "auto",
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self._store_params(locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:  # type: ignore[override]
        """Search for the tree. If this fails or is interrupted, the estimator stays as it was.

        Parameters
        ----------
        X : array, list of rows, data frame or sparse matrix of shape (n_samples, n_features)
            Text, dates and missing cells are fine.
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None
            Not negative. A row of weight zero is as good as absent.
        """
        from ..optimal import Goal, find_optimal_tree  # Loading a model to predict needs none of it.

        self._check_parameters()
        schema, classes, rows = self._read_training_rows(X, y, sample_weight)
        if len(classes) > 1:
            raise ValueError(
                f"An optimal tree predicts one column, but y has {len(classes)}. Fit one for each."
            )
        warn_if_column_vector(y, 1)
        goal = Goal(
            max_depth=int(self.max_depth),
            ccp_alpha=float(self.ccp_alpha),
            time_limit=math.inf if self.time_limit is None else float(self.time_limit),
            threads=thread_count(self.n_jobs),
            verbose=bool(self.verbose),
        )
        nodes, gap = find_optimal_tree(rows, schema.n_levels, goal)
        self._set_fitted(self._describe_fit(schema, classes, nodes, rows))
        self.optimality_gap_ = gap
        return self

    @property
    def prune(self) -> NoReturn:  # type: ignore[override]
        raise AttributeError("An optimal tree is not pruned. For a smaller one, fit with a higher ccp_alpha.")

    cost_complexity_pruning_path = prune  # type: ignore[assignment]

    def _get_state(self) -> dict[str, Any]:
        return super()._get_state() | {"optimality_gap": self.optimality_gap_}

    def _set_state(self, state: Any) -> None:
        super()._set_state(state)
        gap = state.get("optimality_gap")
        require(isinstance(gap, float) and 0 <= gap < math.inf, "its optimality gap is not a number")
        self.optimality_gap_ = gap
