"""Runs trials through Ray Tune. The only package that imports Ray."""
