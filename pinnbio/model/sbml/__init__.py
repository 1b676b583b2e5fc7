"""SBML models, converted to the sections of an ordinary model file. Nothing past here knows of SBML."""

from importlib.util import find_spec

from pinnbio.errors import InputError

if not find_spec("libsbml"):
    raise InputError("SBML and PEtab need the extra 'sbml'. In pinnbio's checkout, run: pip install '.[sbml]'")
