"""Serve timed runs of one Python route: a line of JSON in, a line of JSON out."""

from __future__ import annotations

import gc
import importlib
import json
import os
import sys
import time
import warnings
from importlib import metadata
from pathlib import Path

import numpy as np

from benchmarks.case import Case


def serve(folder: Path, package: str, route_name: str, order: str) -> None:
    # Replies get the real stdout; whatever a package prints goes to the log.
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)

    def reply(**fields: object) -> None:
        print(json.dumps(fields), file=replies, flush=True)

    try:
        version = metadata.version(package)
    except metadata.PackageNotFoundError:
        return reply(version=None)
    module, function = route_name.split(".")
    route = getattr(importlib.import_module(f"benchmarks.routes.{module}"), function)
    case = Case.load(folder)
    if order == "F":
        case = case.column_major()
    warnings.simplefilter("ignore")
    reply(version=version)

    for line in sys.stdin:
        request = json.loads(line)
        job = case.head(**request["head"]) if "head" in request else case
        gc.collect()
        wall, cpu = time.perf_counter(), time.process_time()
        read = route(job, request["tolerance"])
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
        answer = read()
        np.column_stack([answer.intercepts, answer.coefs]).tofile(folder / "solutions")
        engines = sorted(set(map(str, answer.engines)))
        reply(wall=wall, cpu=cpu, engines=engines, gap=max(map(float, answer.gaps), default=None))


if __name__ == "__main__":
    serve(Path(sys.argv[1]), *sys.argv[2:])
