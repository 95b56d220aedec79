"""A warm long-step simplex method for absolute, quantile and hinge loss under L1."""

from cvxreg.engines.simplex.engine import Simplex

__all__ = ["Simplex"]
