"""Starting and resuming a run, and the session that joins its search to its store."""
