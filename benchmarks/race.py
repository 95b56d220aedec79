"""Time every contender on one case, each at its fastest accurate setting."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from benchmarks.case import Case
from benchmarks.contenders import CVXPY_LOOP, OURS, Contender
from benchmarks.objective import objectives
from benchmarks.processes import Failed, Worker, start_worker

ACCURACY = 1e-6
# A contender repeats until it has used this many runs or seconds, so a slow one runs once.
MOST_RUNS, REPEAT_SECONDS = 25, 3.0
# An inaccurate run this many times slower than an accurate peer, and over a second, ends a search.
HOPELESS = 3
# Starting, compiling, cvxreg and the CVXPY loop are waited for well past the peers' time cap.
LONG_WAIT = 300.0


@dataclass
class Timing:
    """A contender's result. `error` is its worst relative excess over the best objective seen.

    `status` is "accurate", "inaccurate" (at its tightest setting), "outpaced" (still inaccurate
    when already far behind), "capped" (no accurate run within the cap), "skipped" or "failed".
    """

    status: str
    version: str | None = None
    seconds: float | None = None
    tolerance: float | None = None
    error: float | None = None
    runs: int = 0
    engines: list[str] = field(default_factory=list)
    gap: float | None = None
    note: str = ""


class Race:
    """The contenders' runs on one case, and the best objective seen at each grid point."""

    def __init__(self, case: Case, folder: Path, clock: str, cap: float) -> None:
        self.case, self.folder, self.clock, self.cap = case, folder, clock, cap
        self.best = np.full(len(case.grid), np.inf)
        self._reached: dict[Contender, np.ndarray] = {}
        self._timings: dict[Contender, Timing] = {}
        self._anchored = False
        case.save(folder)

    def run(self, contenders: list[Contender]) -> dict[str, Timing]:
        pending = contenders
        while pending:
            for contender in pending:
                self._timings[contender] = self._time(contender)
            # A later contender may have lowered the best objective past what an earlier one met.
            pending = [contender for contender in self._reached if self._rejudge(contender)]
        return {contender.name: timing for contender, timing in self._timings.items()}

    def _rejudge(self, contender: Contender) -> bool:
        """Update a contender's error, and say whether it now needs a tighter setting."""
        timing = self._timings[contender]
        timing.error = self._error(contender)
        if timing.status != "accurate" or timing.error <= ACCURACY:
            return False
        timing.status = "inaccurate"
        return timing.tolerance != contender.tolerances[-1]

    def _time(self, contender: Contender) -> Timing:
        command = contender.command()
        if command is None:
            return Timing("skipped", note="R is not installed")
        order = "F" if contender.column_major else "C"
        command += [str(self.folder), contender.package, contender.route, order]
        timing = Timing("inaccurate")
        try:
            with start_worker(command, self.folder / "log") as worker:
                timing.version = worker.listen(LONG_WAIT)["version"]
                if timing.version is None:
                    return Timing("skipped", note="not installed")
                self._warm_up(worker, contender)
                self._search(worker, contender, timing)
        except TimeoutError as timeout:
            if timing.status != "accurate":
                timing.status, timing.note = "capped", f"stopped after {timeout.args[0]:g} s"
        except Failed as failure:
            timing.status, timing.note = "failed", str(failure)
        return timing

    def _warm_up(self, worker: Worker, contender: Contender) -> None:
        if contender in OURS:
            # Which kernels load depends on the size of the problem, so only the real one will do.
            worker.ask(LONG_WAIT, tolerance=None)
            return
        worker.ask(LONG_WAIT, tolerance=contender.tolerances[0], head={"rows": 20_000, "points": 3})
        if not self._anchored and len(contender.tolerances) > 1:
            # One tight run, lest a loose one count as accurate for want of anything better.
            worker.ask(LONG_WAIT, tolerance=contender.tolerances[-1])
            self._judge(contender)
            self._anchored = True

    def _search(self, worker: Worker, contender: Contender, timing: Timing) -> None:
        """Tighten the tolerance until a run is accurate, then repeat that run."""
        cap = LONG_WAIT if contender in (*OURS, CVXPY_LOOP) else self.cap
        for tolerance in contender.tolerances:
            reply = worker.ask(cap, tolerance=tolerance)
            times = [reply[self.clock]]
            timing.seconds, timing.tolerance, timing.runs = times[0], tolerance, 1
            timing.engines, timing.gap = reply.get("engines", []), reply.get("gap")
            if self._judge(contender) <= ACCURACY:
                timing.status = "accurate"
                while len(times) < MOST_RUNS and sum(times) < REPEAT_SECONDS:
                    times.append(worker.ask(cap, tolerance=tolerance)[self.clock])
                    timing.seconds, timing.runs = min(times), len(times)
                return
            if tolerance != contender.tolerances[-1] and times[0] > max(1, HOPELESS * self._lead()):
                timing.status = "outpaced"
                return

    def _lead(self) -> float:
        """The time of the fastest accurate peer so far."""
        return min(
            (
                timing.seconds
                for contender, timing in self._timings.items()
                if timing.status == "accurate" and timing.seconds and contender not in OURS
            ),
            default=math.inf,
        )

    def _judge(self, contender: Contender) -> float:
        """Recompute the objectives of the run just made, and return its error."""
        solutions = np.fromfile(self.folder / "solutions").reshape(-1, 1 + self.case.X.shape[1])
        if len(solutions) != len(self.case.grid) or not np.isfinite(solutions).all():
            raise Failed("did not return a finite solution at every grid point")
        self._reached[contender] = objectives(self.case, solutions)
        self.best = np.minimum(self.best, self._reached[contender])
        return self._error(contender)

    def _error(self, contender: Contender) -> float:
        return float(np.max(self._reached[contender] / self.best - 1))
