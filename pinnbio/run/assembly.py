"""Joining the groups' outputs into one result."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from pinnbio.analysis.estimates import Estimate
from pinnbio.analysis.findings import Finding, Kind, RunFinding, merged
from pinnbio.analysis.members import section_of
from pinnbio.analysis.metrics import unfitted_metrics
from pinnbio.analysis.rows import GROUP, Part, from_records, joined, labelled, of_group, renumbered, stacked
from pinnbio.analysis.tables import COLUMNS, Outputs
from pinnbio.problem.problem import Problem
from pinnbio.result import Result
from pinnbio.run.planning import Plan
from pinnbio.uncertainty.quantities import quantities


class _Tables(Mapping[str, pd.DataFrame]):
    """Tables that grow by parts. DataFrames cost more than a small fit, so each waits to be read."""

    def __init__(self, labels: Sequence[Mapping[str, str]]) -> None:
        """The parts' group numbers count these `labels`."""
        self._labels = {header: [own[header] for own in labels] for header in labels[0]}
        self._parts: dict[str, list[Part]] = {name: [] for name in COLUMNS}
        self._finished: dict[str, pd.DataFrame] = {}

    def add(self, name: str, parts: Sequence[Part]) -> None:
        self._parts[name] += parts

    def _joined(self, name: str) -> pd.DataFrame:
        """Return a table with its groups in turn, each with its rows as they were added."""
        columns = joined(self._parts[name], COLUMNS[name])
        if not columns or (name == "parameters" and not any(columns["source"])):  # No group has estimates.
            return stacked([], list(labelled(dict.fromkeys(COLUMNS[name]), dict.fromkeys(self._labels))))
        group = np.asarray(columns.pop(GROUP))
        if name == "members":
            columns = {header: columns[header] for header in sorted(columns, key=section_of)}
        table = pd.DataFrame(columns, copy=False)
        if not self._labels:
            return table
        order = group.argsort(kind="stable")
        labels = {header: pd.array(own, dtype="str").take(group[order]) for header, own in self._labels.items()}
        in_order = table.take(order).reset_index(drop=True)
        return pd.DataFrame(labelled(dict(in_order.items()), labels), copy=False)

    def __getitem__(self, name: str) -> pd.DataFrame:
        if name not in self._finished:
            self._finished[name] = self._joined(name)
            self._parts[name].clear()
        return self._finished[name]

    def __iter__(self) -> Iterator[str]:
        return iter(COLUMNS)

    def __len__(self) -> int:
        return len(COLUMNS)


def _without_estimates(problem: Problem, note: str) -> list[Part]:
    estimates = [Estimate(quantity.name, unit=quantity.unit, note=note) for quantity in quantities(problem)]
    return from_records([vars(estimate) for estimate in estimates])


class _Assembly:
    """A result that grows by a few groups at a time. A group's place in the tables counts the skipped ones too."""

    def __init__(self, plan: Plan) -> None:
        self.added = 0
        self._plan = plan
        labels = [folds.problem.labels for folds in plan.groups]
        self._skipped_places = [skipped.place + earlier for earlier, skipped in enumerate(plan.skipped)]
        for place, skipped in zip(self._skipped_places, plan.skipped, strict=True):
            labels.insert(place, skipped.problem.labels)
        self._places = sorted(set(range(len(labels))) - set(self._skipped_places))  # of the fitted groups
        self._tables = _Tables(labels)
        self._findings: list[tuple[str, Finding]] = []  # each with its group's name
        self._networks: dict[str, np.ndarray] = {}
        self._has_answer = False

    def add(self, outputs: Outputs) -> None:
        """Add the next fitted groups."""
        places = self._places[self.added : self.added + len(outputs)]
        for name, parts in outputs.tables.items():
            if parts:
                self._tables.add(name, renumbered(parts, places))
        for findings, networks, has_answer in zip(outputs.findings, outputs.networks, outputs.has_answer, strict=True):
            number = self.added
            problem = self._plan.groups[number].problem
            self._findings += [(problem.name, finding) for finding in [*self._plan.findings[number], *findings]]
            self._networks |= {f"{number}/{name}": array for name, array in networks.items()}
            self._has_answer |= has_answer
            if not has_answer:
                self._tables.add("parameters", of_group(self._places[number], _without_estimates(problem, "no_answer")))
            self.added += 1

    def add_skipped(self) -> None:
        """Keep the groups that were not fitted in the tables that list every group."""
        plan = self._plan
        for place, skipped in zip(self._skipped_places, plan.skipped, strict=True):
            metrics = [unfitted_metrics(method, skipped.problem) for method in plan.settings.methods]
            self._tables.add("metrics", of_group(place, from_records(metrics)))
            self._tables.add("parameters", of_group(place, _without_estimates(plan.groups[0].problem, "not_fitted")))

    def _run_findings(self) -> Sequence[RunFinding]:
        if not self._plan.problem.layout.each:
            return [RunFinding(finding) for _, finding in self._findings]
        not_fitted = [
            RunFinding(Finding(Kind.NOT_FITTED, details={"reason": skipped.reason}), [skipped.problem.name])
            for skipped in self._plan.skipped
        ]
        return [*not_fitted, *merged(self._findings)]

    def result(self) -> Result:
        plan = self._plan
        gpu_failed = any(finding.kind is Kind.GPU_FAILED for _, finding in self._findings)
        return Result(
            problem=plan.problem,
            settings=plan.settings,
            device="cpu" if gpu_failed else plan.device,
            tables=self._tables,
            findings=self._run_findings(),
            networks=self._networks,
            has_answer=self._has_answer,
            fitted_groups=plan.fitted_groups,
        )


def assemble(plan: Plan, outputs: Iterator[Outputs]) -> Result:
    """Return the plan's result, taking as many of the outputs as hold its groups."""
    assembly = _Assembly(plan)
    while assembly.added < len(plan.groups):
        assembly.add(next(outputs))
    assembly.add_skipped()
    return assembly.result()
