"""Trains many trials at once on one device."""
