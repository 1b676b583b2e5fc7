"""Reading an SBML file with libsbml, flattening its submodels, and refusing what pinnbio cannot solve."""

from pathlib import Path
from typing import Any

import libsbml

from pinnbio.errors import InputError
from pinnbio.user_files import as_text, read_bytes

MAX_MB = 20  # A model of the most states that can be solved takes a few MB.
# Packages that leave the equations as they are. Those of fbc's elements that do not are its objectives.
_HARMLESS_PACKAGES = ("core", "comp", "fbc", "groups", "layout", "render", "l3v2extendedmath")


def unsupported(what: str) -> InputError:
    return InputError(f"The model uses {what}, which pinnbio does not support. Rewrite the model without it.")


def has_math(element: Any) -> bool:
    """Return whether an optional element is there and has a formula. Without one, SBML gives it no effect."""
    return element is not None and element.isSetMath()


def read_document(path: Path) -> Any:
    """Return libsbml's document, with any submodels flattened into its model."""
    document = libsbml.readSBMLFromString(as_text(read_bytes(path, MAX_MB), str(path)))
    unreadable = [error for error in _errors(document) if _loses_content(error)]
    if unreadable or document.getModel() is None:
        cause = f" (line {unreadable[0].getLine()}: {unreadable[0].getShortMessage()})" if unreadable else ""
        raise InputError(f"'{path}' is not an SBML model{cause}. Check the file.")
    composition = document.getModel().getPlugin("comp")
    if composition is not None and composition.getNumSubmodels():
        _flatten(document, path)
    _refuse_packages(document)
    _refuse_elements(document.getModel())
    return document


def _errors(document: Any) -> list[Any]:
    logged = [document.getError(place) for place in range(document.getNumErrors())]
    return [error for error in logged if error.isError() or error.isFatal()]


def _loses_content(error: Any) -> bool:
    """Return whether libsbml skipped something. A formula that it cannot read would pass for an empty one."""
    categories = (libsbml.LIBSBML_CAT_XML, libsbml.LIBSBML_CAT_MATHML_CONSISTENCY)
    formula_is_kept = (libsbml.DisallowedMathUnitsUse, libsbml.InvalidUnitsValue, libsbml.DisallowedMathMLSymbol)
    return bool(error.isFatal() or (error.getCategory() in categories and error.getErrorId() not in formula_is_kept))


def _flatten(document: Any, path: Path) -> None:
    """Write the submodels of the package `comp` into the main model. Their parts are named SUBMODEL__PART."""
    document.setLocationURI(f"file:{path.resolve().as_posix()}")  # external models count from this file's folder
    document.getErrorLog().clearLog()
    options = libsbml.ConversionProperties()
    options.addOption("flatten comp", True)
    options.addOption("performValidation", False)
    options.addOption("abortIfUnflattenable", "none")
    options.addOption("stripUnflattenablePackages", False)
    if document.convert(options) != libsbml.LIBSBML_OPERATION_SUCCESS:
        errors = _errors(document)
        cause = f" ({errors[-1].getShortMessage()})" if errors else ""
        raise InputError(
            f"The submodels of '{path}' cannot be joined into one{cause}. "
            "Check their references, and that any files which they name are there."
        )


def _refuse_packages(document: Any) -> None:
    """Refuse packages that the model uses. Some editors declare packages in every file that they write."""
    for place in range(document.getNumUnknownPackages()):
        if document.getPackageRequired(document.getUnknownPackageURI(place)):
            raise unsupported(f"the SBML package '{document.getUnknownPackagePrefix(place)}'")
    for element in document.getListOfAllElements():
        package = element.getPackageName()
        if package not in _HARMLESS_PACKAGES or (package == "fbc" and element.getElementName() == "objective"):
            raise unsupported(f"the SBML package '{package}'")


def _refuse_elements(model: Any) -> None:
    if any(rule.isAlgebraic() and has_math(rule) for rule in model.getListOfRules()):
        raise unsupported("an algebraic rule")
    for reaction in model.getListOfReactions():
        if reaction.isSetFast() and reaction.getFast():
            raise unsupported(f"a fast reaction, {reaction.getId()}")
    for event in effective_events(model):
        if has_math(event.getDelay()):
            raise unsupported("an event with a delay")
        if has_math(event.getPriority()):
            raise unsupported("an event with a priority")


def effective_events(model: Any) -> list[Any]:
    """Return the events that can fire and that change something."""
    return [
        event
        for event in model.getListOfEvents()
        if has_math(event.getTrigger()) and any(map(has_math, event.getListOfEventAssignments()))
    ]
