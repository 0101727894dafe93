"""The one exception that users are meant to see."""

DIVERGED = "lower the learning rate"  # ends the cause of every trial whose loss was not finite


class RaysweepError(Exception):
    """A problem that the user can fix. The message says what is wrong, where, and what to do next."""
