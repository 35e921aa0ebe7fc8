"""SQL for what runs have spent on proposals, evaluation and allocation, in each currency."""

from collections.abc import Callable, Iterable
from typing import get_args

from evoalloc_core.analysis.savings import Currency
from evoalloc_core.records.tables import ADDED, ALLOCATOR_ROLES, CODING_AGENT, RECONSIDER

PARTS = ("proposals", "evaluation", "allocation")
CURRENCIES: tuple[Currency, ...] = get_args(Currency)
"""A run's own currency is the first that it can be counted in."""

RECONSIDERED = f"(reopens IS NOT NULL AND operator = '{RECONSIDER}')"
"""Holds for a row of `candidates` or `episodes` that is no proposal, but another look at a denied one."""
USERS_OWN = f"(parent_id IS NULL AND operator = '{ADDED}')"
"""Holds for one that is no proposal, but a program that the user added."""
CHARGED = "cause NOT IN ('seed', 'holdout')"
"""Holds for a row of `evaluations` that counts toward a run's work."""
UNPRICED = f"cost IS NULL AND (input_tokens + output_tokens > 0 OR model = '{CODING_AGENT}')"
"""Holds for a row of `llm_calls` whose cost is unknown. A request that used no tokens, as most that fail, was
free whatever the model's price. A coding agent may just not have reported them."""
PROPOSED = f"""
    SELECT run_id, generation, count(*) AS n FROM candidates
    WHERE generation > 0 AND NOT {RECONSIDERED} AND NOT {USERS_OWN} GROUP BY ALL
"""
"""The number of proposals in each generation."""


def setting(name: str) -> str:
    """A numeric setting, from a row of `runs`. Null if the run has none."""
    return f"try((config ->> '$.{name}')::DOUBLE)"


PROPOSAL_WORK = setting("allocator.proposal_work")


def listed(sql: Callable[[str], str], names: Iterable[str]) -> str:
    return ", ".join(map(sql, names))


def running_costs(proposal_work: str = PROPOSAL_WORK) -> str:
    """A row for each generation, with what has been spent so far in columns such as `proposals_dollars`.

    `proposal_work` is SQL for what a proposal costs in units of work. `has_dollars` and its like say whether
    the whole run can be counted in that currency. A run with no generation yet has a row of zeros.
    """
    return f"""
        WITH evaluated AS (
            SELECT run_id, generation, sum(work) FILTER ({CHARGED}) AS work, sum(seconds) AS seconds
            FROM evaluations GROUP BY ALL
        ), asked AS (
            SELECT run_id, generation, {listed(_requests, PARTS)},
                bool_or(model = '{CODING_AGENT}' AND tokens = 0) AS uncounted
            FROM (
                SELECT *, input_tokens + output_tokens AS tokens,
                    CASE WHEN role IN {ALLOCATOR_ROLES} THEN 'allocation'
                        WHEN role = 'solve' THEN 'evaluation' ELSE 'proposals' END AS part
                FROM llm_calls
            ) GROUP BY run_id, generation
        ), totals AS (
            SELECT run_id, generation, coalesce(sum(p.n) OVER so_far, 0)::BIGINT AS proposals,
                round(coalesce(sum(e.work) OVER so_far, 0), 9) AS evaluation_work,
                coalesce(sum(e.seconds) OVER so_far, 0) AS evaluation_seconds,
                {listed(_requests_so_far, PARTS)}, coalesce(uncounted, false) AS uncounted
            FROM (SELECT run_id, generation FROM generations UNION SELECT run_id, 0 FROM runs)
            FULL JOIN asked USING (run_id, generation)
            LEFT JOIN ({PROPOSED}) p USING (run_id, generation)
            LEFT JOIN evaluated e USING (run_id, generation)
            WINDOW so_far AS (PARTITION BY run_id ORDER BY generation)
        ), terms AS (
            SELECT run_id, allocator = 'full' AS decides_nothing, allocator_seconds,
                {setting("evaluation.price")} AS hourly, {proposal_work} AS proposal_work
            FROM runs
        )
        SELECT run_id, generation, proposals, hourly,
            proposal_work * proposals AS proposals_work,
            evaluation_work,
            if(allocation_tokens = 0, 0, proposals_work * allocation_tokens / nullif(proposals_tokens, 0))
                AS allocation_work,
            proposals_bill AS proposals_dollars,
            CASE WHEN hourly IS NOT NULL OR max(evaluation_calls) OVER run > 0
                THEN evaluation_bill + coalesce(hourly, 0) * evaluation_seconds / 3600
            END AS evaluation_dollars,
            allocation_bill AS allocation_dollars,
            proposals_tokens, evaluation_tokens, allocation_tokens,
            if(max(proposals_calls) OVER run > 0, proposals_waited, NULL) AS proposals_seconds,
            evaluation_seconds,
            CASE WHEN decides_nothing THEN 0
                -- Processor time is recorded for the whole run, so it is shared out by proposals.
                WHEN allocator_seconds IS NOT NULL THEN allocation_waited
                    + greatest(0, allocator_seconds - max(allocation_waited) OVER run)
                    * proposals / greatest(1, max(proposals) OVER run)
                WHEN max(allocation_calls) OVER run > 0 THEN allocation_waited
            END AS allocation_seconds,
            proposal_work IS NOT NULL AS has_work,
            (coalesce(hourly, 0) > 0 OR coalesce(max(evaluation_bill) OVER run, 0) > 0)
                AND bool_and(proposals_bill + evaluation_bill + allocation_bill IS NOT NULL) OVER run
                AS has_dollars,
            max(evaluation_tokens) OVER run > 0 AND NOT bool_or(uncounted) OVER run AS has_tokens,
            true AS has_seconds
        FROM totals JOIN terms USING (run_id) WINDOW run AS (PARTITION BY run_id)
    """


def allocation(currency: str) -> str:
    """What allocation adds to a total. Processor time that a run did not record is left out."""
    return "coalesce(allocation_seconds, 0)" if currency == "seconds" else f"allocation_{currency}"


def total(currency: str) -> str:
    """All three parts together, from a row of `running_costs`."""
    return f"proposals_{currency} + evaluation_{currency} + {allocation(currency)}"


def in_currency(figure: Callable[[str], str]) -> str:
    """A figure in the first currency whose `has_` column is true."""
    return f"CASE {' '.join(f'WHEN has_{each} THEN {figure(each)}' for each in CURRENCIES)} END"


def _requests(part: str) -> str:
    own = f"FILTER (part = '{part}')"
    return f"""
        count(*) {own} AS {part}_calls, sum(tokens) {own} AS {part}_tokens,
        sum(cost) {own} AS {part}_dollars, sum(seconds) {own} AS {part}_seconds,
        count(*) FILTER (part = '{part}' AND {UNPRICED}) AS {part}_unpriced
    """


def _requests_so_far(part: str) -> str:
    return f"""
        coalesce(sum({part}_calls) OVER so_far, 0) AS {part}_calls,
        coalesce(sum({part}_tokens) OVER so_far, 0)::BIGINT AS {part}_tokens,
        if(sum({part}_unpriced) OVER so_far > 0, NULL, coalesce(sum({part}_dollars) OVER so_far, 0))
            AS {part}_bill,
        coalesce(sum({part}_seconds) OVER so_far, 0) AS {part}_waited
    """
