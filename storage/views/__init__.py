"""Ready answers to the common questions, as SQL over the tables."""

from dataclasses import dataclass

from storage.views.denials import LEFT_OUT
from storage.views.savings import SAVINGS
from storage.views.spending import CHARGED, PROPOSED, UNPRICED, USERS_OWN


@dataclass(frozen=True)
class View:
    """A view, with its documentation."""

    about: str
    tables: tuple[str, ...]
    sql: str


_SIGN = "if(r.direction = 'minimize', -1, 1)"
_BEST_SO_FAR = f"""if(
    r.noisy AND r.config NOT LIKE '%"lag":"auto"%',
    last_value(g.best_score IGNORE NULLS) OVER so_far,
    {_SIGN} * max({_SIGN} * g.best_score) OVER so_far
)"""
"""A run-off can disqualify a best, and under `lag: auto` a generation may not know of an earlier one's."""
_UNPRICED = f"count(*) FILTER ({UNPRICED})"

VIEWS = {
    "cases": View(
        "A candidate that passed the screen, with its path and outcome: every column of `episodes`, its "
        "`code`, and its path as text in `route`.",
        ("episodes", "candidates"),
        """
        SELECT e.*, array_to_string(e.path, ' > ') AS route, c.code
        FROM episodes e LEFT JOIN candidates c USING (run_id, candidate_id)
        WHERE e.cause IS DISTINCT FROM 'seed'
        """,
    ),
    "progress": View(
        "A generation, with the best score so far and the running totals. `gain` is over the seed and is "
        "positive when better, in either direction. `cost` is null once a price is unknown.",
        ("runs", "generations", "candidates", "evaluations", "llm_calls"),
        f"""
        WITH proposed AS ({PROPOSED}), evaluated AS (
            SELECT run_id, generation, sum(work) AS work, count(*) FILTER (fidelity = 'full') AS n
            FROM evaluations WHERE {CHARGED} GROUP BY ALL
        ), asked AS (
            SELECT run_id, generation, sum(input_tokens + output_tokens) AS tokens, sum(cost) AS cost,
                {_UNPRICED} AS unpriced
            FROM llm_calls GROUP BY ALL
        )
        SELECT run_id, generation,
            {_BEST_SO_FAR} AS best_score,
            {_SIGN} * {_BEST_SO_FAR}
                - {_SIGN} * if(r.noisy, first_value(g.best_score) OVER so_far, r.seed_score) AS gain,
            coalesce(sum(p.n) OVER so_far, 0)::BIGINT AS candidates,
            coalesce(sum(e.n) OVER so_far, 0)::BIGINT AS full_evals,
            coalesce(sum(e.work) OVER so_far, 0) AS work,
            coalesce(sum(a.tokens) OVER so_far, 0)::BIGINT AS tokens,
            if(sum(a.unpriced) OVER so_far > 0, NULL, coalesce(sum(a.cost) OVER so_far, 0)) AS cost,
            sum(g.seconds) OVER so_far AS seconds
        FROM generations g JOIN runs r USING (run_id)
        LEFT JOIN proposed p USING (run_id, generation)
        LEFT JOIN evaluated e USING (run_id, generation)
        LEFT JOIN asked a USING (run_id, generation)
        WINDOW so_far AS (PARTITION BY run_id ORDER BY generation)
        """,
    ),
    "lineage": View(
        "A candidate beside its parent. `gain` is over the parent and is positive when better; "
        "`leads_to_best` marks the best program and its ancestors.",
        ("runs", "candidates", "episodes"),
        f"""
        WITH RECURSIVE parents AS MATERIALIZED (
            SELECT run_id, candidate_id, parent_id FROM episodes
        ), best_line(run_id, candidate_id) AS (
            SELECT run_id, best_id FROM runs
            UNION
            SELECT run_id, parent_id FROM best_line JOIN parents USING (run_id, candidate_id)
        )
        SELECT run_id, candidate_id, c.generation, c.parent_id, c.operator, c.description, c.screen,
            e.outcome, e.score, e.parent_score, {_SIGN} * e.score - {_SIGN} * e.parent_score AS gain,
            b.candidate_id IS NOT NULL AS leads_to_best
        FROM candidates c JOIN runs r USING (run_id)
        LEFT JOIN episodes e USING (run_id, candidate_id)
        LEFT JOIN best_line b USING (run_id, candidate_id)
        """,
    ),
    "pareto": View(
        "With [several objectives](objectives.md), a member of the front. `objectives` maps the name of each "
        "to its value in the search, as in `objectives['seconds']`. The first is also `score`.",
        ("runs", "episodes"),
        """
        WITH members AS (
            SELECT run_id, unnest(front) AS candidate_id,
                json_keys(config, '$.evaluation.objectives') AS names
            FROM runs
        )
        SELECT run_id, candidate_id, generation, score, map(names, [score] || [
            TRY_CAST((metrics::JSON::MAP(VARCHAR, JSON))[name] AS DOUBLE) FOR name IN names[2:]
        ]) AS objectives
        FROM members JOIN episodes USING (run_id, candidate_id)
        """,
    ),
    "spend": View(
        "One thing that a run spent on. `kind` is `evaluation`, with a cause as `purpose`, or `model`, "
        "with a role. Evaluations of seeds and the holdout are left out, but not their solver's calls.",
        ("evaluations", "llm_calls"),
        f"""
        SELECT run_id, 'evaluation' AS kind, cause AS purpose, fidelity, NULL::VARCHAR AS model,
            count(*) AS calls, sum(work) AS work, 0::BIGINT AS tokens, 0::DOUBLE AS cost,
            sum(seconds) AS seconds
        FROM evaluations WHERE {CHARGED} GROUP BY run_id, cause, fidelity
        UNION ALL
        SELECT run_id, 'model', role, NULL, model, count(*), 0, sum(input_tokens + output_tokens)::BIGINT,
            if({_UNPRICED} > 0, NULL, coalesce(sum(cost), 0)), sum(seconds)
        FROM llm_calls GROUP BY run_id, role, model
        """,
    ),
    "decision_mix": View(
        "The candidates under one strategy whose path ended in one `action`, and their `share` of that "
        "strategy's. `since` is the first generation in which the strategy decided.",
        ("episodes",),
        """
        SELECT run_id, strategy_id, min(min(generation)) OVER strategy AS since, path[-1] AS action,
            count(*) AS candidates, count(*) / sum(count(*)) OVER strategy AS share, sum(work) AS work
        FROM episodes WHERE len(path) > 0 AND strategy_id IS NOT NULL GROUP BY run_id, strategy_id, path[-1]
        WINDOW strategy AS (PARTITION BY run_id, strategy_id)
        """,
    ),
    "calibration": View(
        "A band of the allocator's last estimates that a candidate is a new best. `predicted` is their mean. "
        "`observed` is the share of new bests among the `known` outcomes, each weighted by 1 / its "
        "`probability`.",
        ("episodes",),
        """
        SELECT run_id, chance_from::DOUBLE AS chance_from, chance_to::DOUBLE AS chance_to,
            count(*) AS candidates, count(outcome) AS known,
            count(*) FILTER (outcome = 'new_best') AS new_bests, avg(chance) AS predicted,
            weighted_avg((outcome = 'new_best')::INTEGER, 1 / nullif(probability, 0)) AS observed
        FROM episodes JOIN (
            VALUES (0, 0.01), (0.01, 0.05), (0.05, 0.2), (0.2, 0.5), (0.5, 1)
        ) bands(chance_from, chance_to) ON chance >= chance_from AND (chance < chance_to OR chance_to = 1)
        GROUP BY ALL
        """,
    ),
    "failures": View(
        "A cause of failure, with how many `candidates` had it and an `example`. Causes that differ only in "
        "their numbers are one. Those of `seeds` have rows of their own. A repeated program is no failure.",
        ("candidates", "episodes"),
        rf"""
        WITH failed AS (
            SELECT run_id, candidate_id, generation, concat_ws(': ', 'screen', screen) AS cause
            FROM candidates
            WHERE screen NOT IN ('passed', 'duplicate', 'near_duplicate', 'similar')
                AND {USERS_OWN} IS NOT true
            UNION ALL
            SELECT run_id, candidate_id, generation, coalesce(
                nullif(regexp_extract(said, '^It breaks the constraint `[^`]*`'), ''),
                regexp_extract_all(said, '(?m)^[\w.]*(?:Error|Exception)\b.*')[-1],
                nullif(replace(regexp_extract(said, '^The gate.*(\n.*)?|.+'), chr(10), ' '), ''),
                'marked as not valid'
            )
            FROM (SELECT *, split_part(feedback, 'Last output:', 1) AS said FROM episodes)
            WHERE outcome = 'invalid' AND {USERS_OWN} IS NOT true
        )
        SELECT run_id, arg_min(cause, candidate_id) AS cause, count(*) AS candidates,
            min(candidate_id) AS example, generation = 0 AS seeds
        FROM failed GROUP BY run_id, seeds, regexp_replace(failed.cause, '[\d.]+', '', 'g')
        """,
    ),
    "savings": View(
        "A run, with what became of its `proposals`, what it spent, and what allocation saved. "
        "`proposals_X`, `evaluation_X` and `allocation_X` were spent. `evaluate_all_X` is what evaluation "
        "would have cost with every candidate evaluated in full, and `net_saved_X` is that less "
        "`evaluation_X` and `allocation_X`. X is `work`, `dollars`, `tokens`, `seconds` (added up over "
        "workers and requests) or `cost`, which is whichever of those `currency` names. Null is unknown. "
        "[The saving](trust.md#the-saving) explains the estimate.",
        ("runs", "generations", "candidates", "episodes", "evaluations", "instance_results", "llm_calls"),
        SAVINGS,
    ),
    "seconds_saved": View(
        "A run whose allocator left some evaluation out, with the `seconds` that this saved the workers: "
        "`evaluate_all_seconds` less `evaluation_seconds`, in `savings`.",
        ("episodes", "evaluations", "instance_results"),
        f"SELECT run_id, seconds FROM ({LEFT_OUT})",
    ),
}
