# Models read the description, so say what a good program does.
description: >-
  Predict a car's stopping distance from its speed and the road's grip.
  The score is the mean relative error.
direction: minimize

evaluation:
  timeout: 10s  # for each instance

# With no model, a built-in mutator makes random edits.
# model: openai/gpt-5-mini
# budget: 100
