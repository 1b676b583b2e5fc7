"""Other tools' formats. Each becomes an ordinary model file and table, so nothing past here knows of them."""

from importlib.util import find_spec

from pinnbio.errors import InputError

if not (find_spec("libsbml") and find_spec("sbmlmath")):
    raise InputError("SBML and PEtab need the extra 'sbml'. In pinnbio's checkout, run: pip install '.[sbml]'")
