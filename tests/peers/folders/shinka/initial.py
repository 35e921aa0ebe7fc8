# EVOLVE-BLOCK-START
def f(x):
    return 0.5 * x + 1.0


# EVOLVE-BLOCK-END


def run_experiment(seed):
    return seed, f(seed)
