"""A property that is computed at its first use, and is safe under fork."""

import functools
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    cached_property = functools.cached_property
else:

    class cached_property(functools.cached_property):
        """Python 3.11 holds a lock meanwhile, which a child that is forked then would wait on for ever.

        Here threads may compute the value side by side, and all get the first result.
        """

        def __get__(self, instance: Any, owner: type | None = None) -> Any:
            if instance is None:
                return self
            return vars(instance).setdefault(self.attrname, self.func(instance))
