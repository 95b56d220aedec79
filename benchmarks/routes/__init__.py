"""How each package is called. This code runs in the contender's own process and environment.

A route takes a case and a tolerance, does the work that is timed, and returns a function that
reads the answer out afterwards, so that no one pays for conversion to the benchmark's format.
"""

from collections.abc import Callable
from typing import Any, NamedTuple


class Answer(NamedTuple):
    """An intercept and a row of coefficients per grid point, and cvxreg's engines and gaps."""

    intercepts: Any
    coefs: Any
    engines: Any = ()
    gaps: Any = ()


Reader = Callable[[], Answer]
