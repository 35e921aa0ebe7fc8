files:
  neighbours.py: the code to speed up
  test_neighbours.py: the tests that a candidate must pass
  benchmark.py: the work that is timed
  evaluator.py: times it, and checks its results
  evoalloc.yaml: the description, and any setting
next:
  - evoalloc check {folder}
  - evoalloc run {folder} --budget 20
