"""The rows of the tables that a run writes."""
