"""The lasso's exact path, on an updated QR factorisation of the active columns."""

from cvxreg.engines.homotopy.engine import Homotopy

__all__ = ["Homotopy"]
