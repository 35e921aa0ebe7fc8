files:
  initial.py: the seed program
  evaluator.py: scores a program
  evoalloc.yaml: the description, and any setting
