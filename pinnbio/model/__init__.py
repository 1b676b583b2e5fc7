"""From a model file or an SBML file to equations."""
