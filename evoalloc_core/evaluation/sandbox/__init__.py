"""The processes that run evaluators. They use the user's interpreter: Python 3.9+, standard library only.

The host (EvoAlloc's own process) sends the fork server lines of JSON, and gets one reply to each. On `open`
the server forks a child that loads the evaluator. It relays each `ask` under a deadline, then cleans up.
"""
