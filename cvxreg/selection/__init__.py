"""Choosing parameters: by cross-validation, or by an information criterion."""

from cvxreg.selection.methods import Selecting
from cvxreg.selection.results import CrossValidation, Curve, Selection

__all__ = ["CrossValidation", "Curve", "Selecting", "Selection"]
