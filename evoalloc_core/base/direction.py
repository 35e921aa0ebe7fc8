"""Which way is better."""


def sign_of(direction: str) -> int:
    """The factor that makes a better score a higher one."""
    return 1 if direction == "maximize" else -1
