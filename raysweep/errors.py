"""The one exception that users are meant to see."""


class RaysweepError(Exception):
    """A problem that the user can fix. The message says what is wrong, where, and what to do next."""
