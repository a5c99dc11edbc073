"""Everything that the grower's kernel can reach. The functions below it take only the parts that they use."""

import numpy as np

from ..._runtime.jit.struct import Struct
from .buffers import NodeBuffer, NodeStack, Scratch
from .data.columns import ColumnData
from .data.rows import RowState
from .limits import Limits
from .node_stats import TargetData
from .splitting.absolute_error import MedianScratch
from .splitting.features import FeatureSampler
from .splitting.histograms import HistogramBuilder
from .splitting.idle_columns import IdleIndex
from .splitting.multiway import MultiwayRules
from .splitting.rank_bins import RankBins
from .splitting.small_node import SmallNodes
from .splitting.splitter import Splitter


class GrowerState(Struct):
    """Each combination of the flags here and in `Layout` is compiled apart, with only the code that it needs.

    A part that the flags rule out is 0.
    """

    is_classifier: bool
    has_categories: bool
    has_sampling: bool  # Random splits.
    can_gather: bool
    can_idle: bool
    has_small_nodes: bool
    is_absolute_error: bool
    is_multiway: bool
    # Of the fit.
    limits: Limits
    rules: MultiwayRules
    targets: TargetData
    columns: ColumnData
    work_per_call: np.ndarray  # One int, which the scheduler changes: the cells after which to return.
    min_priority: np.ndarray  # One float, which it raises: splits of lower priority are not wanted.
    # Of the subtree.
    rows: RowState
    stack: NodeStack
    # Of the thread.
    splitter: Splitter
    sampler: FeatureSampler
    histogram_builder: HistogramBuilder
    idle_index: IdleIndex
    rank_bins: RankBins
    small: SmallNodes
    medians: MedianScratch
    scratch: Scratch
    output: NodeBuffer
