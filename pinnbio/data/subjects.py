"""The subjects of a table: the animals, patients or wells that the columns of `replicates` tell apart."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from pinnbio.data.names import natural_order
from pinnbio.shapes import Ints


@dataclass(frozen=True)
class Subjects:
    """The labels behind the codes of `Measurements.subject`. Without `replicates` there are none.

    A subject is a combination of labels. Codes follow the order of the labels, and not that of the table's rows.
    """

    headers: tuple[str, ...] = ()
    labels: tuple[tuple[str, ...], ...] = ()  # for each code, its label under each header

    def __len__(self) -> int:
        return len(self.labels)

    @classmethod
    def among(cls, headers: list[str], cells: pd.DataFrame) -> "Subjects":
        """Return the subjects in these cells, which have a column for each header."""
        if not headers:
            return cls()
        distinct = map(tuple, cells.drop_duplicates().to_numpy().tolist())
        ordered = sorted(distinct, key=lambda labels: list(map(natural_order, labels)))
        return cls(tuple(headers), tuple(ordered))

    def codes(self, cells: pd.DataFrame) -> Ints:
        """Return the code of each row's subject. Without subjects, all rows have the code 0."""
        if not self.headers:
            return np.zeros(len(cells), dtype=np.intp)
        code_of = {labels: code for code, labels in enumerate(self.labels)}
        return np.array([code_of[tuple(row)] for row in cells.to_numpy().tolist()], dtype=np.intp)

    def name(self, code: int) -> str:
        """Return a subject's name for a sentence, such as "cage 2, mouse 7"."""
        return ", ".join(f"{header} {label}" for header, label in zip(self.headers, self.labels[code], strict=True))

    def columns(self, codes: Ints) -> dict[str, np.ndarray]:
        """Return the labels of these subjects as columns for a table, by header."""
        labels = np.array(self.labels, dtype=object)
        return {header: labels[codes, place] for place, header in enumerate(self.headers)}
