"""`learned` keeps the strongest effects in its estimate as experiences, so that a person can read them."""

from collections.abc import Iterator, Mapping, Sequence

from evoalloc_core.allocation.experience import MAX_LIVE, MAX_STALE, Operation
from evoalloc_core.allocation.racing.estimator import features_of
from evoalloc_core.records.tables import Case, Experience

MORE, LESS = "A new best is more likely than usual.", "A new best is less likely than usual."
NOTICEABLE, STRONG = 0.15, 0.35
"""In log odds, against the average candidate."""
MIN_CASES = 5


def operations(
    effects: Mapping[str, float], held: Sequence[Experience], known: Sequence[Case]
) -> Iterator[Operation]:
    """What brings the experiences in line with the effects. Room is made before it is needed."""
    showing: dict[str, list[Case]] = {}
    for case in known:
        for trait in features_of(case):
            showing.setdefault(trait, []).append(case)
    odds = {case.candidate_id: sum(effects.get(trait, 0) for trait in features_of(case)) for case in known}
    usual = sum(odds.values()) / max(1, len(odds))
    lifts = {
        trait: lift
        for trait, cases in showing.items()
        if len(cases) >= MIN_CASES
        and abs(lift := sum(odds[case.candidate_id] for case in cases) / len(cases) - usual) >= NOTICEABLE
    }
    findings = {(trait, MORE if lift > 0 else LESS): abs(lift) for trait, lift in lifts.items()}
    stale = [experience for experience in held if experience.status == "stale"]
    live = 0
    for experience in (e for e in held if e.status != "stale"):
        if strength := findings.pop((experience.applies_when, experience.tendency), None):
            live += 1
            evidence = _evidence(showing[experience.applies_when], experience.tendency)
            status = "active" if strength >= STRONG else "tentative"
            yield Operation(
                operation="UPDATE", experience_id=experience.experience_id, status=status, **evidence
            )
            continue
        if len(stale) >= MAX_STALE:
            yield Operation(operation="DELETE", experience_id=stale.pop(0).experience_id)
        stale.append(experience)
        yield Operation(operation="UPDATE", experience_id=experience.experience_id, status="stale")
    for trait, tendency in sorted(findings, key=findings.__getitem__, reverse=True)[: MAX_LIVE - live]:
        yield Operation(
            operation="ADD", applies_when=trait, tendency=tendency, **_evidence(showing[trait], tendency)
        )


def _evidence(cases: Sequence[Case], tendency: str) -> dict[str, list[str]]:
    agrees = {case.candidate_id: (case.outcome == "new_best") == (tendency == MORE) for case in cases}
    return {
        "support": [name for name, agreed in agrees.items() if agreed][-5:],
        "counter": [name for name, agreed in agrees.items() if not agreed][-5:],
    }
