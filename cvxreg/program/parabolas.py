"""A program with each smooth loss replaced by the parabola that touches it at a point."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from cvxreg.arrays import Array
from cvxreg.program.blocks import Block, Program
from cvxreg.program.functions import Entrywise
from cvxreg.terms import Squared

#: No row's parabola has its lowest point more than this many units away.
_FURTHEST = 1e3


def is_rounded(block: Block) -> bool:
    """Whether a block is a loss in the objective that is smooth, and not made of parabolas."""
    return block.constraint is None and block.function.is_smooth and not block.function.boxes


def with_parabolas(program: Program, theta: Array) -> Program:
    """Newton's model of a fixed program at θ, up to a constant. Blocks keep their positions."""
    blocks = (_parabola(b, theta, program.unit) if is_rounded(b) else b for b in program.blocks)
    return program.having(tuple(blocks), program.bounds)


def _parabola(block: Block, theta: Array, unit: float) -> Block:
    fitted = block.operator.apply(theta)
    slope, curvature = block.function.derivatives(fitted - block.target)
    curvature = np.maximum(curvature, np.abs(slope) / (_FURTHEST * unit)) + 1e-300
    function = Entrywise(Squared(), (), curvature, mirrored=True)
    return replace(block, function=function, target=fitted - slope / curvature)
