"""Cheap models explore an island a generation. When the bank stops growing, the strong one takes over."""

import random
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

from evoalloc_core.base.errors import BadInput
from evoalloc_core.budget.ledger import Ledger
from evoalloc_core.programs import blocks
from evoalloc_core.proposal.policy.returns import Odds, Returns, Yield
from evoalloc_core.settings.run import Settings

LITTLE = 0.05
"""A generation that adds less than this share of the bank's worth is dry."""
ISLAND_HALF_LIFE = 4


@dataclass(frozen=True)
class Relay:
    bank: tuple[str, ...] = ()
    islands: Returns = field(default_factory=Returns)
    dry: float = 0
    handed_over: bool = False

    def exploring(self, settings: Settings) -> bool:
        return settings.spending.relay and not self.handed_over

    def allowed(self, settings: Settings) -> list[str]:
        """The models that may propose."""
        names, spending = settings.proposers, settings.spending
        return [n for n in names if not spending.relay or (n == spending.strong_model) == self.handed_over]

    def island_odds(self, settings: Settings, rng: random.Random) -> Odds:
        """Every island has a turn before any has a second."""
        islands = [str(number) for number in range(settings.search.islands)]
        if untried := [island for island in islands if not self.islands[island].tries]:
            return Odds(dict.fromkeys(untried, 1.0), dict.fromkeys(untried, "not tried yet"))
        return self.islands.odds(dict.fromkeys(islands, 1.0), rng, cost_weight=settings.spending.cost_weight)

    def after(
        self,
        island: str,
        merits: Mapping[str, float],
        codes: Mapping[str, str],
        bill: Yield,
        share: float = 1,
    ) -> "Relay":
        """`merits` are gains over the seed: the bank's, and those of the generation's programs.

        `share` is how much of a whole generation it is.
        """
        top = max(merits.values())
        qualities = {member: max(0.0, merit) / (top or 1) for member, merit in merits.items()}
        old, new = fill_bank({m: qualities[m] for m in self.bank}, codes), fill_bank(qualities, codes)
        added = max(0.0, sum(new.values()) - sum(old.values()))
        return Relay(
            bank=tuple(new),
            islands=self.islands.after([(island, replace(bill, gain=added))], ISLAND_HALF_LIFE),
            dry=0 if added > LITTLE * sum(new.values()) else self.dry + share * bool(bill.weight),
        )

    def reason_to_hand_over(self, settings: Settings, spent: Ledger) -> str | None:
        if self.dry >= settings.spending.relay_patience:
            return f"{self.dry:.0f} generations in a row added little to the bank"
        limits: Sequence[tuple[str, float, float | None]] = (
            ("max_cost", spent.dollars(settings.evaluation.price), settings.max_cost),
            ("max_tokens", spent.limited_tokens, settings.max_tokens),
            ("budget", spent.work, settings.budget),
            ("full_evals", spent.full_evals, settings.full_evals),
            ("max_candidates", spent.candidates, settings.candidate_limit),
        )
        for name, used, limit in limits:
            if limit and used >= settings.spending.relay_share * limit:
                return f"{used / limit:.0%} of {name} is spent"
        return None


def check_strong_model(settings: Settings) -> None:
    spending, names = settings.spending, settings.proposers
    if (spending.relay or spending.escalate) and (spending.strong_model not in names or len(names) < 2):
        raise BadInput(
            f"`spending.{'relay' if spending.relay else 'escalate'}` needs a cheap model and a strong one. "
            "Give two or more with --model, and name one of them in `spending.strong_model`. "
            f"The models are: {', '.join(sorted(names)) or 'none'}."
        )


BANK_SIZE = 4
VARIETY = 0.5
"""The share of a program's worth that it loses by being just like a better one."""


def fill_bank(qualities: Mapping[str, float], codes: Mapping[str, str]) -> dict[str, float]:
    """The bank is a few programs that are good and unlike each other.

    Gives them best first, with what each is worth beside those before it. Qualities are 0 to 1."""
    phrases = {member: _phrases(codes[member]) for member in qualities}
    bank: dict[str, float] = {}

    def worth(member: str) -> float:
        likeness = max((_jaccard(phrases[member], phrases[other]) for other in bank), default=0.0)
        return qualities[member] * (1 - VARIETY * likeness)

    while len(bank) < min(BANK_SIZE, len(qualities)):
        chosen = max((member for member in qualities if member not in bank), key=worth)
        bank[chosen] = worth(chosen)
    return bank


def _phrases(code: str) -> set[tuple[str, str]]:
    return set(pairwise(re.findall(r"\w+|\S", "".join(blocks.bodies(code)))))


def _jaccard(one: set[tuple[str, str]], other: set[tuple[str, str]]) -> float:
    return len(one & other) / (len(one | other) or 1)
