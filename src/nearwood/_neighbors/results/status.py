"""What became of a query in one engine. Each failure is a bit, so that the next can ask for several kinds."""

DONE = 0
UNANSWERED = 1  # The engine ran out of time, or pruned by a guess that proved wrong.
FILTER_TOO_LOOSE = 2  # Its lower bound let too many far rows through.
TOO_MANY_TIES = 4  # So many rows are at the same distance that no lower bound could help.
DEFERRED = 8  # Its rows within the radius would not fit in memory beside those of the other queries.

NOT_DONE = UNANSWERED | FILTER_TOO_LOOSE  # The queries that another filter may do better on.
