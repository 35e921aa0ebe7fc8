"""The seed. Only the lines between the two markers may change."""


# EVOLVE-BLOCK-START
def stopping_distance(speed: float, grip: float) -> float:
    """Metres from seeing a hazard to standing still, at `speed` in m/s on a road with this `grip`."""
    return 2.0 * speed


# EVOLVE-BLOCK-END
