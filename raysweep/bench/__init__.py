"""The baselines and the timing harness."""
