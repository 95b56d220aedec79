"""One active-set method for every sum of piecewise-quadratic terms, read from their dual boxes."""

from cvxreg.engines.active_set.engine import ActiveSet

__all__ = ["ActiveSet"]
