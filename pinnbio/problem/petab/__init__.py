"""PEtab problems, converted to a model and a table."""
