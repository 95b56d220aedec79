"""Terms bound to a design: numeric blocks, with no names and no term classes."""

from cvxreg.program.binding import bind
from cvxreg.program.blocks import Block, Program
from cvxreg.program.coordinates import Coordinates
from cvxreg.program.functions import Entrywise, Function, Interval, Relations
from cvxreg.program.kinks import Kinks
from cvxreg.program.operators import Matrix, Selection
from cvxreg.program.points import Points
from cvxreg.program.scaling import Scaling
from cvxreg.program.statement import Statement

__all__ = [
    "Block",
    "Coordinates",
    "Entrywise",
    "Function",
    "Interval",
    "Kinks",
    "Matrix",
    "Points",
    "Program",
    "Relations",
    "Scaling",
    "Selection",
    "Statement",
    "bind",
]
