# Models read the description, so say what a good program does.
description: >-
  Train a neural network with one hidden layer to predict a number from 10 features, some of which are noise.
  There are 1,024 training points, and the loop takes 40 epochs. The score is the root mean square error on a
  validation set, after the last epoch.
direction: minimize

problem:
  files: train.py

evaluation:
  steps: curve  # each `report` is the score so far, so a poor run can be stopped early
  timeout: 60s  # for a whole training run
  # python: ~/venvs/torch  # an environment with your own libraries; it needs no EvoAlloc

# sandbox:
#   gpu: true

# With no model, a built-in mutator makes random edits.
# model: openai/gpt-5-mini
# budget: 100
