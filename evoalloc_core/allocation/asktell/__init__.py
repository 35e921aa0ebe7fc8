"""An allocator for someone else's search loop."""
