"""One problem to time, and its form on disk, which every contender's process can read."""

from __future__ import annotations

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse


@dataclass(frozen=True)
class Case:
    """Minimise mean loss + λ·penalty, with an intercept, at each λ of a decreasing grid.

    The penalty is the group lasso on runs of `group_size` columns, so a size of 1 is the lasso.
    `folds` labels the rows from 0 where the job is cross-validation.
    """

    loss: str
    X: Any
    y: np.ndarray
    grid: np.ndarray
    group_size: int = 1
    folds: np.ndarray | None = None

    def head(self, rows: int, points: int | None = None) -> Case:
        """A smaller case of the same kind, to warm a process up on."""
        X = self.X if rows >= len(self.y) else self.X[:rows].copy(order="K")
        folds = None if self.folds is None else self.folds[:rows]
        return replace(self, X=X, y=self.y[:rows], grid=self.grid[:points], folds=folds)

    def column_major(self) -> Case:
        """The same case in the memory order that coordinate descent prefers."""
        return self if sparse.issparse(self.X) else replace(self, X=np.asfortranarray(self.X))

    def save(self, folder: Path) -> None:
        """Write raw arrays, which R and both major versions of NumPy read alike."""
        if sparse.issparse(self.X):
            self.X.data.tofile(folder / "X")
            self.X.indices.astype(np.int32).tofile(folder / "indices")
            self.X.indptr.astype(np.int32).tofile(folder / "indptr")
        else:
            self.X.tofile(folder / "X")
        self.y.tofile(folder / "y")
        self.grid.tofile(folder / "grid")
        header = {
            "loss": self.loss,
            "shape": self.X.shape,
            "sparse": sparse.issparse(self.X),
            "group_size": self.group_size,
            "folds": None if self.folds is None else self.folds.tolist(),
        }
        (folder / "case.json").write_text(json.dumps(header))

    @classmethod
    def load(cls, folder: Path) -> Case:
        header = json.loads((folder / "case.json").read_text())
        X, y, grid = (np.fromfile(folder / name) for name in ("X", "y", "grid"))
        if header["sparse"]:
            structure = (np.fromfile(folder / name, np.int32) for name in ("indices", "indptr"))
            X = sparse.csc_matrix((X, *structure), shape=header["shape"])
        else:
            X = X.reshape(header["shape"])
        folds = None if header["folds"] is None else np.array(header["folds"])
        return cls(header["loss"], X, y, grid, header["group_size"], folds)
