"""SQL for how far candidates were evaluated, and for what it would have taken to finish the denied ones."""

from storage.views.spending import USERS_OWN

_LATEST = f"""
    SELECT e.* FROM (FROM episodes WHERE reopens IS NOT NULL OR NOT {USERS_OWN}) e
    ANTI JOIN episodes later ON later.run_id = e.run_id AND later.reopens = e.candidate_id
    WHERE e.generation > 0
"""
"""The latest episode of each proposed program."""

FATES = f"""
    SELECT run_id, count(*) AS programs, count(score) AS evaluated_in_full,
        count(*) FILTER (outcome IS NULL AND len(units) > 0) AS stopped_early,
        count(*) FILTER (outcome IS NULL AND len(units) = 0) AS never_evaluated,
        count(*) FILTER (outcome = 'invalid') AS failed
    FROM ({_LATEST}) GROUP BY run_id
"""
"""What became of each run's programs in the end, whatever the allocator decided at first."""

_TIMES = """
    sizes AS (
        SELECT run_id, max(len(units)) AS size FROM episodes WHERE score IS NOT NULL GROUP BY ALL
    ), timed AS (
        SELECT run_id, instance, avg(seconds) AS seconds, count(*) OVER (PARTITION BY run_id) AS instances
        FROM instance_results WHERE split = 'search' AND status = 'ok' GROUP BY run_id, instance
    ), units AS (
        SELECT run_id, unit, seconds FROM (SELECT run_id, unnest(range(size)) AS unit FROM sizes)
        JOIN timed USING (run_id) WHERE instance = unit % instances
    ), loading AS (
        SELECT run_id, candidate_id, greatest(0, sum(seconds)) AS seconds FROM (
            SELECT run_id, candidate_id, seconds FROM evaluations
            UNION ALL SELECT run_id, candidate_id, -seconds FROM instance_results
        ) GROUP BY ALL
    ), usual AS (
        FROM (SELECT run_id, sum(seconds) AS full_seconds FROM units GROUP BY ALL)
        JOIN (SELECT run_id, median(seconds) AS loading_seconds FROM loading GROUP BY ALL) USING (run_id)
        LEFT JOIN (
            SELECT run_id, avg(seconds) AS failure_seconds FROM instance_results
            WHERE split = 'search' AND status <> 'ok' GROUP BY ALL
        ) USING (run_id)
    )
"""
"""`units` has the mean time of each unit of a full evaluation. `loading` has what each candidate's evaluation
took besides its units. `usual` has a run's typical times."""

_OUTLOOK = """
    endings AS (
        SELECT run_id, passed, any_value(seconds) AS seconds, count(l.units) AS ended,
            count(*) FILTER (failed) AS failures
        FROM (SELECT run_id, unit AS passed, seconds FROM units) FULL JOIN latest l USING (run_id, passed)
        GROUP BY ALL
    ), hazards AS (
        SELECT run_id, passed, greatest(seconds, 1e-9) AS weight,
            sum(ended) OVER (PARTITION BY run_id ORDER BY passed DESC) - ended AS went_on,
            if(failures = 0, 1, went_on / (went_on + failures)) AS passing
        FROM endings QUALIFY seconds IS NOT NULL
    ), survival AS (
        SELECT run_id, passed, weight, product(passing) OVER so_far AS passes,
            coalesce(product(passing) OVER (so_far ROWS UNBOUNDED PRECEDING EXCLUDE CURRENT ROW), 1)
                AS reaches
        FROM hazards WINDOW so_far AS (PARTITION BY run_id ORDER BY passed)
    ), outlook AS (
        SELECT run_id, passed,
            sum(weight * reaches) OVER rest / sum(weight) OVER rest / reaches AS would_run,
            sum(weight * passes) OVER rest / sum(weight) OVER rest / reaches AS would_pass,
            1 - min(passes) OVER rest / reaches AS would_fail
        FROM survival WINDOW rest AS (PARTITION BY run_id ORDER BY passed DESC) QUALIFY reaches > 0
    )
"""
"""A failure ends an evaluation. So for a candidate that has `passed` so many units, `outlook` has the shares
of the rest that it would be expected to run and to pass, and its chance of failing. They are Kaplan-Meier
estimates over the run's candidates, in which a stopped one counts for as far as it went."""

LEFT_OUT = f"""
    WITH latest AS MATERIALIZED (
        SELECT run_id, units, len(units) AS passed, outcome = 'invalid' AS failed,
            outcome IS NULL AND path[-1] IN ('DISCARD', 'STOP') AS denied,
            greatest(0, 1 - greatest(partial_work, work)) AS rest
        FROM ({_LATEST})
    ), {_TIMES}, {_OUTLOOK}, ran AS (
        SELECT run_id, passed, sum(seconds) AS ran_seconds
        FROM (SELECT run_id, passed, unnest(units) AS unit FROM latest WHERE denied)
        JOIN units USING (run_id, unit) GROUP BY ALL
    ), denials AS (
        SELECT run_id, rest * coalesce(would_run, 1) AS work,
            (n * full_seconds - coalesce(ran_seconds, 0)) * coalesce(would_pass, 1)
                + n * coalesce(would_fail * failure_seconds, 0)
                + if(passed = 0, n * loading_seconds, 0) AS seconds
        FROM (SELECT run_id, passed, count(*) AS n, sum(rest) AS rest FROM latest WHERE denied GROUP BY ALL)
        LEFT JOIN outlook USING (run_id, passed) LEFT JOIN ran USING (run_id, passed)
        LEFT JOIN usual USING (run_id)
    ), repeats AS (
        SELECT e.run_id,
            if(e.outcome IS NOT DISTINCT FROM 'invalid', 0, greatest(
                0,
                greatest(earlier.partial_work, earlier.work) + e.work - e.confirmations
                    - if(e.score IS NULL, greatest(e.partial_work, e.work), 1)
            )) AS work,
            coalesce(l.seconds, 0) AS seconds
        FROM episodes e
        JOIN episodes earlier ON earlier.run_id = e.run_id AND earlier.candidate_id = e.reopens
        LEFT JOIN loading l ON l.run_id = e.run_id AND l.candidate_id = e.candidate_id
        WHERE len(earlier.units) > 0
    )
    SELECT run_id, round(sum(work), 9) AS work, if(count(seconds) = count(*), sum(seconds), NULL) AS seconds
    FROM (FROM denials UNION ALL SELECT run_id, -work, -seconds FROM repeats) GROUP BY run_id
"""
"""For each run that denied a candidate: the `work` and `seconds` that evaluating every one would have added.

That is what its standing denials left out, less what its reopened ones did twice: loading, steps and stages.
"""
