# EVOLVE-BLOCK-START
def curve(x):
    level = 0.5 + 1.25 * x
    bend = 0.75 * x * x - 0.125 * x * x * x
    if x > 1.5:
        level = level * 0.8 - 2.5
    return 1.1 * level + 0.3 * bend


# EVOLVE-BLOCK-END
