"""The little of HiGHS that planning uses: least cost, with variables that are zero or more."""

import highspy
import numpy as np
from numpy.typing import NDArray

from nodemanager.planning.offers import Array

Indices = NDArray[np.intp]


class Program:
    """A linear program that grows by columns. Each solve starts from the last."""

    def __init__(self, row_least: Array, row_most: Array) -> None:
        self._highs = highspy.Highs()  # type: ignore[no-untyped-call]
        self._highs.setOptionValue("output_flag", False)
        self._highs.setOptionValue("presolve", "off")
        self._highs.setOptionValue("threads", 1)
        nothing = np.zeros(0, np.int32)
        self._highs.addRows(len(row_least), row_least, row_most, 0, nothing, nothing, np.zeros(0))

    def add_columns(self, costs: Array, rows: Indices, entries: Array) -> None:
        """Line i of `rows` and `entries` gives the coefficients of column i."""
        count, width = rows.shape
        starts = np.arange(count, dtype=np.int32) * width
        least, most = np.zeros(count), np.full(count, np.inf)
        self._highs.addCols(
            count, costs, least, most, rows.size, starts, rows.ravel().astype(np.int32), entries.ravel()
        )

    def solve(self) -> tuple[float, Array, Array]:
        """The cost, each column's value and each row's dual."""
        self._highs.run()
        solution = self._highs.getSolution()
        return self._highs.getObjectiveValue(), np.array(solution.col_value), np.array(solution.row_dual)
