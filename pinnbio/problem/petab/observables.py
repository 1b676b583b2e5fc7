"""PEtab's observable table, with the overrides in its measurement table, as the observables of a model file."""

import math
import re
from typing import Any

import libsbml
from sympy import Symbol

from pinnbio.errors import InputError
from pinnbio.model.formula import parse_formula
from pinnbio.model.sbml.document import Sbml
from pinnbio.model.sbml.mathematics import Scope, Translator
from pinnbio.model.sbml.text import literal, product
from pinnbio.model.tokens import names_used
from pinnbio.problem.petab.files import Files, Row, number, row_named

SD_COLUMN = "sd"
# The functions that PEtab has and SBML lacks.
_FUNCTIONS = {
    "log2": "lambda(x, ln(x)/ln(2))",
    "sign": "lambda(x, piecewise(1, x > 0, -1, x < 0, 0))",
}


def cell_formula(cell: str, sbml: Sbml) -> str:
    """Return the formula for a cell that holds a number or a parameter's identifier."""
    value = number(cell)
    return sbml.names.plain(cell) if value is None else literal(value)


class _Formulas:
    """Parses PEtab's formulas with libsbml. They differ from SBML's in `log` and in a few functions."""

    def __init__(self, sbml: Sbml) -> None:
        self._settings = libsbml.L3ParserSettings()
        self._settings.setParseLog(libsbml.L3P_PARSE_LOG_AS_LN)
        self._settings.setComparisonCaseSensitivity(True)
        self._settings.setParseUnits(False)
        self._settings.setModel(sbml.model)
        functions = {}
        for name, text in _FUNCTIONS.items():
            functions[name] = libsbml.FunctionDefinition(3, 2)
            functions[name].setMath(libsbml.parseL3Formula(text))
        self.translator = Translator(sbml.names, functions | sbml.functions)

    def tree(self, text: str, place: str) -> Any:
        tree = libsbml.parseL3FormulaWithSettings(text.replace("**", "^"), self._settings)
        if tree is None:
            raise InputError(f"{place} has no formula, or one that cannot be read. Correct it.")
        pending = [tree]
        while pending:
            node = pending.pop()
            # PEtab's log(x, base) has its base last. libsbml's has it first, as in the node that log10(x) becomes.
            if node.getType() == libsbml.AST_FUNCTION_LOG and node.getName() == "log":
                base = node.getChild(1).deepCopy()
                node.removeChild(1)
                node.prependChild(base)
            pending += [node.getChild(rank) for rank in range(node.getNumChildren())]
        return tree


class Observables:
    """An observable whose overrides differ between rows becomes several, numbered in the order of the table."""

    def __init__(self, files: Files, sbml: Sbml) -> None:
        self._files = files
        self._sbml = sbml
        self._formulas = _Formulas(sbml)
        self._variants: dict[str, list[dict[str, str]]] = {}
        converted: dict[tuple[str, ...], tuple[int, float]] = {}  # many rows have the same overrides
        ranks = []
        self.sds: list[float] = []  # of each measurement, or NaN where that is a formula
        for row in files.measurements:
            key = tuple(row.get(column, "") for column in ("observableId", "observableParameters", "noiseParameters"))
            if key not in converted:
                converted[key] = self._add(row)
            rank, sd = converted[key]
            ranks.append(rank)
            self.sds.append(sd)

        rows = zip(files.measurements, ranks, strict=True)
        self.labels = [self._label(row["observableId"], rank) for row, rank in rows]  # of each measurement
        self.section: dict[str, dict[str, str]] = {}
        for name, variants in self._variants.items():
            self.section.update({self._label(name, rank): entry for rank, entry in enumerate(variants)})

    def _label(self, name: str, rank: int) -> str:
        return f"{name}({rank + 1})" if len(self._variants[name]) > 1 else name

    def _add(self, measurement: Row) -> tuple[int, float]:
        """Add the variant of its observable that a measurement needs. Return its rank, and its SD if that is known."""
        name = measurement["observableId"]
        definition = row_named(name, self._files.observables, "observableId")
        scale = definition.get("observableTransformation") or "lin"
        noise = definition.get("noiseDistribution") or "normal"
        if scale not in ("lin", "log", "log10") or noise not in ("normal", "laplace"):
            raise InputError(
                f"The observable {name} has {noise} noise on the scale {scale}, which PEtab format 1 does not have."
            )
        bound = self._overrides(measurement, "observable") | self._overrides(measurement, "noise")
        if not self._is_declared("t"):
            bound["t"] = "t"  # older problems write this for the time
        value = self._formula(definition, "observableFormula", bound)
        if not self._is_declared(name):
            bound[name] = value
        sd_formula = self._formula(definition, "noiseFormula", bound)
        if scale == "log10":
            sd_formula = product([literal(math.log(10)), sd_formula])

        entry = {"value": value, "noise": noise if scale == "lin" else f"log{noise}"}
        if names_used(sd_formula):
            entry["sd_formula"] = sd_formula
            sd = math.nan
        else:
            entry["sd"] = SD_COLUMN
            sd = float(parse_formula(sd_formula, Symbol, f"the noiseFormula of {name}"))
        variants = self._variants.setdefault(name, [])
        if entry not in variants:
            variants.append(entry)
        return variants.index(entry), sd

    def _is_declared(self, identifier: str) -> bool:
        name = self._sbml.names.of(identifier)
        return identifier in self._files.parameters or name in self._sbml.values or name in self._sbml.rules

    def _overrides(self, measurement: Row, kind: str) -> dict[str, str]:
        """Return the formula that a measurement gives for each placeholder of this kind."""
        cells = [cell.strip() for cell in measurement.get(f"{kind}Parameters", "").split(";")]
        return {
            f"{kind}Parameter{rank}_{measurement['observableId']}": cell_formula(cell, self._sbml)
            for rank, cell in enumerate(filter(None, cells), 1)
        }

    def _formula(self, definition: Row, column: str, bound: dict[str, str]) -> str:
        name = definition["observableId"]
        place = f"the {column} of {name}"
        text = self._formulas.translator.value(self._formulas.tree(definition[column], place), Scope(place, bound))
        for used in sorted(names_used(text)):
            placeholder = re.fullmatch(rf"(observable|noise)Parameter\d+_{re.escape(name)}", used)
            if placeholder and not self._is_declared(used):
                raise InputError(
                    f"A measurement of {name} gives no value for {used}. Add it under {placeholder[1]}Parameters."
                )
        return text
