"""The chance that a candidate beats the best, from its lineage, its edit and paired results."""
