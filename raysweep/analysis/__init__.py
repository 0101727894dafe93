"""Frontiers, tests and the report, from results alone."""
