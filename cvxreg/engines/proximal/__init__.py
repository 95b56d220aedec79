"""Smooth losses under a sorted L1 norm, by proximal gradient steps and Newton's method in turn."""

from cvxreg.engines.proximal.engine import Proximal

__all__ = ["Proximal"]
