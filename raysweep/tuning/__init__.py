"""Runs trials through Ray Tune: thin trial actors hold the resources, one engine per GPU does the work."""
