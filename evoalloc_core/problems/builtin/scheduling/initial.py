"""A dispatching rule for one machine."""


# EVOLVE-BLOCK-START
def priority(time: float, due: float, weight: float, now: float, mean_time: float, backlog: float) -> float:
    """The waiting job with the lowest value runs next.

    `time`, `due` and `weight` are the job's processing time, due date and cost per unit of lateness.
    `mean_time` and `backlog` are the mean and the total processing time of the waiting jobs.
    """
    return due


# EVOLVE-BLOCK-END


def schedule(jobs: list[list[int]]) -> list[int]:
    """The indices of `jobs`, each a [time, due, weight], in the order in which they run."""
    waiting = {index: [float(value) for value in job] for index, job in enumerate(jobs)}
    now, backlog = 0.0, float(sum(job[0] for job in jobs))
    order = []
    while waiting:
        mean_time = backlog / len(waiting)
        ranks = [
            priority(time, due, weight, now, mean_time, backlog) for time, due, weight in waiting.values()
        ]
        chosen = list(waiting)[ranks.index(min(ranks))]
        time = waiting.pop(chosen)[0]
        now, backlog = now + time, backlog - time
        order.append(chosen)
    return order
