"""The list of workloads.

Each names the peers that can be the fastest at it. `also` names those that can do the job but are known
to be slower; they run on request.
"""

from . import (
    deployed,
    explaining,
    forest_serving,
    forest_tools,
    forests,
    headline,
    neighbor_tools,
    neighbors,
    optimal,
    pruning,
    service,
    trees,
)

GROUPS = (
    headline.GROUPS | trees.GROUPS | neighbors.GROUPS | service.GROUPS | deployed.GROUPS | explaining.GROUPS
)
GROUPS |= optimal.GROUPS | neighbor_tools.GROUPS | forests.GROUPS | forest_serving.GROUPS
GROUPS |= pruning.GROUPS | forest_tools.GROUPS
ON_REQUEST = {"large", "large-searches", "dask", *optimal.GROUPS}  # Groups that a plain run leaves out.
WORKLOADS = {workload.name: workload for group in GROUPS.values() for workload in group}
