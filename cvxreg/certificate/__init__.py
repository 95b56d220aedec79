"""Proof that a point is optimal, computed from the data and owing nothing to any engine."""

from cvxreg.certificate.verdicts import Verdicts, certify

__all__ = ["Verdicts", "certify"]
