"""The specification: nodes, ordered arcs and evidence, as validated data."""
