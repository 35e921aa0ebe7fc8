"""Updating the proposal policies with a generation's results."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from evoalloc_core.base.direction import scaled_difference
from evoalloc_core.budget.ledger import Ledger
from evoalloc_core.proposal.policy.bandit import BLOCK_HALF_LIFE, edited
from evoalloc_core.proposal.policy.gains import rescaled, yield_of
from evoalloc_core.proposal.policy.recovery import RECOVERY_HALF_LIFE, FailedCandidate, Recovery
from evoalloc_core.proposal.policy.returns import Yield
from evoalloc_core.proposal.policy.state import Order, PolicyState
from evoalloc_core.records.tables import Candidate, Case, Choice, Evaluation, LlmCall, Row
from evoalloc_core.search.checkpoint import Checkpoint
from evoalloc_core.search.orders import Orders
from evoalloc_core.search.search import Search


@dataclass(frozen=True)
class _Slot:
    order: Order
    candidate: Candidate
    case: Case | None
    calls: Sequence[LlmCall]
    result: Yield


def update_policies(
    search: Search,
    checkpoint: Checkpoint,
    orders: Orders,
    made: Sequence[Candidate],
    rows: Sequence[Row],
) -> tuple[Checkpoint, list[Choice]]:
    """The checkpoint with what these candidates teach, and the decisions behind them. `rows` has their
    requests and evaluations."""
    pace, paid = search.driver.pace(checkpoint), [r for r in rows if isinstance(r, LlmCall | Evaluation)]
    before, cases = checkpoint.policies, [search.history.get(c.candidate_id) for c in made]
    scale, slots = rescaled(before.scale, [case for case in cases if case]), []
    for candidate, case in zip(made, cases, strict=True):
        own = [row for row in paid if row.candidate_id == candidate.candidate_id]
        calls = [row for row in own if isinstance(row, LlmCall)]
        bill = Ledger().after(call for call in calls if call.role != "solve")
        result = yield_of(case, bill, scale, pace.in_proposals(Ledger().after(own)))
        slots.append(_Slot(orders.slots[candidate.slot], candidate, case, calls, result))
    credited = [(block, slot.result) for slot in slots for block in _blocks(search, slot)]
    policies = PolicyState(
        scale=scale,
        bandit=before.bandit.after([(s.candidate, s.result) for s in slots if not s.order.failure]),
        relay=before.relay,
        recovery=_recovery(search, checkpoint, orders, slots),
        blocks=before.blocks.after(credited, BLOCK_HALF_LIFE),
    )
    # A limit may have kept a slot from being filled.
    filled = {None, *(candidate.candidate_id for candidate in made)}
    choices = [choice for choice in orders.choices if choice.candidate_id in filled]
    checkpoint = replace(checkpoint, policies=policies)
    if not before.relay.exploring(search.settings):
        return checkpoint, choices
    checkpoint, handover = _relayed(search, checkpoint, orders, slots)
    return checkpoint, choices + handover


def _blocks(search: Search, slot: _Slot) -> Sequence[str]:
    if slot.order.block is None:
        return ()
    if slot.case and slot.case.parent_id:
        return edited(search.codes[slot.case.parent_id], search.codes[slot.case.candidate_id])
    return (str(slot.order.block),)


def _recovery(search: Search, checkpoint: Checkpoint, orders: Orders, slots: Sequence[_Slot]) -> Recovery:
    before, settings, generation = checkpoint.policies.recovery, search.settings, orders.generation
    # Where all proposals share one parent, no slot is left for a follow-up.
    if not settings.proposers or not settings.spending.repairs or search.allocator.brood > 1:
        return replace(before, failures=())
    if orders.reservation.ordered:
        failures = [each for each in before.failures if each.generation >= generation - settings.fixed_lag]
    else:
        failures = [
            each for each in before.failures if each.candidate_id not in orders.reservation.follows_up
        ]
    spent = before.spent
    for slot in slots:
        case, earlier = slot.case, slot.order.failure
        if earlier:
            spent = spent.after([slot.case or slot.candidate, *slot.calls])
        # Mending a seed that fails has a limit of its own.
        if case and case.outcome == "invalid" and case.model and case.parent_score is not None:
            follow_ups = earlier.follow_ups + 1 if earlier else 0
            failures.append(
                FailedCandidate(case.candidate_id, generation, slot.order.island, case.model, follow_ups)
            )
    results = [(slot.order.action or "drop", slot.result) for slot in slots]
    return Recovery(before.returns.after(results, RECOVERY_HALF_LIFE), tuple(failures), spent)


def _relayed(
    search: Search, checkpoint: Checkpoint, orders: Orders, slots: Sequence[_Slot]
) -> tuple[Checkpoint, list[Choice]]:
    relay, settings = checkpoint.policies.relay, search.settings
    if checkpoint.best_id is None or orders.island is None:
        return checkpoint, []
    members = (checkpoint.best_id, *relay.bank, *(slot.candidate.candidate_id for slot in slots))
    scores = {member: score for member in members if (score := search.score(member)) is not None}
    origin = search.score(checkpoint.seed_id)
    origin = min(scores.values(), key=lambda score: search.plan.sign * score) if origin is None else origin
    merits = {member: search.plan.sign * scaled_difference(score, origin) for member, score in scores.items()}
    bill = yield_of(None, Ledger().after(call for slot in slots for call in slot.calls), None)
    known = any(slot.result.weight for slot in slots)
    share = search.share_of_generation(orders.reservation)
    relay = relay.after(orders.island, merits, search.codes, replace(bill, weight=float(known)), share)
    if (reason := relay.reason_to_hand_over(settings, checkpoint.ledger)) is None:
        return replace(checkpoint, policies=replace(checkpoint.policies, relay=relay)), []
    archive = search.archive(checkpoint)
    handover = Choice(
        generation=orders.generation,
        candidate_id=None,
        question="handover",
        chosen=settings.spending.strong_model or "",
        probability=1.0,
        reason=f"{reason}; the bank is {', '.join(relay.bank)}",
    )
    return replace(
        checkpoint,
        islands=archive.admit((), dict.fromkeys((checkpoint.best_id, *relay.bank)), migrate=False),
        policies=replace(checkpoint.policies, relay=replace(relay, handed_over=True)),
    ), [handover]
