"""A slice of ``make stress``, and a problem for each kind of fault that it has found."""

import pytest

from stress.judge import judge

KINDS = {
    "another optimum must not replace a corner of an exact path": 449,
    "rounding differences to zero must not spoil a perfect fit": 32,
    "a custom constraint on columns of very different sizes": 44,
    "a norm whose weight is below rounding": 96,
    "an optimum of zero with no conjugate": 121,
    "a budget that does not bind, on raw polynomials": 135,
    "a zero budget on a constant, standardised column": 299,
    "a norm's dual just outside its ball": 188,
    "an outlier that a wide model can fit is not unbounded": 194,
    "a budget so large that its rounding matters": 215,
    "λ_max where the null model's penalty is rounding": 311,
    "the search for a budget's price, beside a gross outlier": 902,
    "a column of zeros that a difference ties to others": 1260,
    "a variable that no term touches": 973,
    "low noise inside an idle budget": 1245,
    "a degenerate vertex at λ_max": 1697,
    "an ordering across columns of very different sizes": 3507,
    "two penalties that share a gradient": 4924,
    "a perfect fit under a penalty in cone form": 701814,
    "knots beside a coefficient that follows an outlier": 810030,
    "a breach that is all rounding": 5039,
    "a wrong price must not excuse a gap": 30445,
    "a budget spent along a nearly null direction": 30806,
    "an exact path along a nearly null direction": 34659,
    "a perfect fit under terms known only to be non-negative": 20601,
    "a logistic loss that saturates within its budget": 34058,
    "a logistic loss too small for exponential cones": 45395,
    "a corner whose own dual proves nothing": 3944,
    "a tiny coefficient that a tie makes large": 787,
    "steep pieces hidden within one nudge": 45394,
    "one group's dual outside its ball": 1018,
    "snapping must not leave a budget unspent": 45715,
    "a budget that just allows a perfect fit": 40881,
    "the end of a budget's grid at a perfect fit": 34674,
    "a perfect fit under a custom loss, to every digit": 77742,
    "a ridge so light that rounding outweighs it": 74054,
    "tied coefficients that are only what is left of zeros": 76114,
    "a free variable's gradient, beside groups": 4356,
    "an outlier under a Huber loss that bends far beyond the noise": 101879,
    "the flat inside of a tube is not its tail": 203119,
    "a perfect fit on separable classes": 304454,
    "a huge cell on a loss's flat side, in a budget": 1000137,
    "a huge cell under an ordering": 2002014,
    "a direction that costs nothing, in the cone form of Slope": 2001331,
    "a true difference beside a huge variable is not rounding": 1000040,
    "a huge cell among very few rows": 600458,
    "two huge cells that cancel": 2000064,
    "a squared norm in mixed units": 601261,
    "a norm of positive parts on raw polynomials": 910110,
    "a zero budget on a squared norm": 600289,
    "a distant bound must not be charged for rounding": 600210,
    "a variable at its bound takes up its own rounding": 1000091,
    "a sign constraint needs no balance between nearly equal columns": 2003156,
    "an idle budget is the radius between nearly equal columns": 2023197,
    "a variable that is set exactly excuses no breach": 2020462,
    "an exact path beside a huge cell": 2001255,
    "a term's own equations must hold at a perfect fit": 2010198,
    "kinks of a curved loss of eta and y": 2020490,
    "an outlier that is repeated is still an outlier": 5001270,
    "a working set with no variable in it": 5002816,
    "two sides of a bound show its sign": 5002936,
    "snapping must not overspend a budget": 5001333,
    "a variable of the wrong scale excuses no breach": 6005798,
    "a term of weight zero holds nothing": 6001503,
    "a constant column under a standardised nuclear norm": 6007635,
    "one outlier in a signal excuses no other point": 2003227,
    "own variables meet their constraints before the coefficients do": 7000465,
    "an own variable is as large as the constant that it bounds": 7003188,
    "a budget's margin is part of a perfect fit's rounding": 7002637,
    "a norm too slight to take up the rounding of L1": 7003401,
    "a jump is not a straight piece": 7003323,
    "an equation is met in full": 7009551,
    "a zero budget on differences is met in full": 7009633,
    "log cosh must follow an outlier of 1e9": 7000349,
    "pieces of an exact path that are only a nudge long": 8000205,
    "a penalty that is flat around zero is no norm": 10010794,
    "a column that is zero but for a huge cell": 7016110,
    "a ridge cannot afford what a huge cell's row leaves": 10003318,
    "every residual in the flat of a curved loss, under a ridge": 11015273,
    "one row, under a loss that is not centred on it": 11014788,
    "a huge cell among three rows": 10006779,
    "the least of a penalty is found at a feasible point": 11001698,
    "a budget that the origin meets is not infeasible": 10015853,
    "a huge cell asks for a sign that a bound forbids": 7008777,
    "a row far on its flat side cannot afford a dual": 7011208,
    "a slack budget on a perfect fit": 9002367,
    "a budget's margin must not spoil a perfect fit": 9000152,
    "a projection onto zero leaves no rounding": 10000804,
    **{f"a perfect fit with more columns than rows, {s}": s for s in (41116, 41348, 72882, 104333)},
}

SLICE = (*range(10_000, 10_060), *range(2_000_183, 2_000_243))


@pytest.mark.parametrize("seed", [*KINDS.values(), *SLICE], ids=[*KINDS, *[None] * len(SLICE)])
def test_the_answer_stands(seed):
    ruling = judge(seed)
    assert ruling.outcome in ("confirmed", "unchecked", "unbounded"), ruling


def test_a_row_that_follows_an_outlier_excuses_no_other():
    """That row's own rounding is above the tolerance, so a refusal is right too."""
    assert judge(8000227).outcome in ("confirmed", "refused")


def test_an_own_variable_cannot_hide_a_miss_between_two_equations():
    assert judge(11003248).outcome in ("confirmed", "engine gave up")


def test_huge_coefficients_that_cancel_in_a_term_excuse_no_gap():
    assert judge(11011379).outcome in ("confirmed", "beyond float64")
