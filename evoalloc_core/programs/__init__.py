"""Program text: what may change, and how edits apply."""
