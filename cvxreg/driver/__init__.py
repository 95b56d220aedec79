"""The one solve path: terms and data, program, engine, certificate, result."""

from cvxreg.driver.job import Job
from cvxreg.driver.request import Request

__all__ = ["Job", "Request"]
