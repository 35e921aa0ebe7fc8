"""A coding agent as a proposer: a command that edits a disposable copy of the problem, unconfined."""
