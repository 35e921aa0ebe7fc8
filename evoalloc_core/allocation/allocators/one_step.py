"""The baseline that asks a model and learns nothing."""

from evoalloc_core.allocation.agent.decider import Decider


class OneStep(Decider):
    """The agent's model, context, actions and exploration, with no strategy and no experiences."""
