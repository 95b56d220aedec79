"""Smooth losses under L1, ridge, bounds and groups, by Newton's method over coordinate descent."""

from cvxreg.engines.descent.engine import Descent

__all__ = ["Descent"]
