"""Turn a workload's timings into its ratios and verdicts."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from benchmarks.contenders import AUTO
from benchmarks.race import Timing
from benchmarks.workloads import WORKLOADS, Target

CVXPY_ENGINES = ("cvxpy", "clarabel", "osqp", "scs", "highs")


@dataclass(frozen=True)
class Comparison:
    """cvxreg beside the fastest accurate rival of one target. Either may be missing."""

    workload: str
    target: Target
    ours: Timing | None
    rival: str | None
    rival_seconds: float | None

    @property
    def ratio(self) -> float | None:
        if self.ours is None or self.ours.status != "accurate":
            return None
        if not (self.rival_seconds and self.ours.seconds):
            return None
        return self.rival_seconds / self.ours.seconds

    @property
    def verdict(self) -> str:
        if self.ours is None:
            return "not run"
        if self.ours.status != "accurate":
            return self.ours.status.upper()
        if self.target.ours is AUTO and fell_back(self.ours.engines):
            return "FELL BACK TO CVXPY"
        if self.ratio is None:
            return "no accurate peer"
        if self.target.goal and self.ratio >= self.target.goal:
            return "goal met"
        return "met" if self.ratio >= self.target.reach else "MISSED"


def fell_back(engines: list[str]) -> bool:
    return any(name in engine.lower() for engine in engines for name in CVXPY_ENGINES)


def compare(races: dict[str, Any]) -> list[Comparison]:
    """One comparison per target, from the "workloads" section of the results."""
    comparisons = []
    for name, workload in WORKLOADS.items():
        if name not in races:
            continue
        timings = {who: Timing(**fields) for who, fields in races[name]["timings"].items()}
        accurate = {who: t.seconds for who, t in timings.items() if t.status == "accurate"}
        for target in workload.targets:
            finishers = [(accurate[r.name], r.name) for r in target.rivals if r.name in accurate]
            seconds, rival = min(finishers, default=(None, None))
            ours = timings.get(target.ours.name)
            comparisons.append(Comparison(name, target, ours, rival, seconds))
    return comparisons
