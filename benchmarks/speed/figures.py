"""Printing figures as they come."""


def say(text: str) -> None:
    print(f"  {text}", flush=True)


def ratio(name: str, ours: float, reference: float, *, at_most: float) -> None:
    verdict = "met" if ours <= at_most * reference else "MISSED"
    say(f"{name}: {ours / reference:.2f} (target at most {at_most:g}: {verdict})")
