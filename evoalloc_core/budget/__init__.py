"""What a run has spent, its limits, and what it has set aside for work in flight."""
