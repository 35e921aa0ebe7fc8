files:
  train.py: the training loop that evolves
  evaluator.py: holds the data, and scores the predictions
  evoalloc.yaml: the description, and any setting
