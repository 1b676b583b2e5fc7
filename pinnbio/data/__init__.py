"""From a table to measurements, as flat arrays."""
