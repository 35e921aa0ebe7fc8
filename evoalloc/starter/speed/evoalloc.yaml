# Models read the description, so say what the code is used for and what must not change.
description: >-
  Make this code faster. Its results and its public interface must stay the same,
  and it must stay readable. The score is the time of a benchmark, in seconds.

problem:
  files: [neighbours.py]  # what may change: names, or patterns such as src/**/*.py

evaluation:
  gate: ["{python}", -m, unittest, --failfast]  # each candidate must pass this first
  timing: true  # time each candidate beside the best, on the same core
  timeout: 2min  # for the tests, and for one call of the benchmark

sandbox:
  share: [benchmark.py]  # what else the timed process may read

agent.share: [test_neighbours.py]  # what a coding agent may read, if one proposes

search:
  operators: {diff: 1}  # ask for edits, not for whole files written anew

# With no model, a built-in mutator makes random edits.
# model: openai/gpt-5-mini
# budget: 100
