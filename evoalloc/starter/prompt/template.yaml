files:
  prompt.txt: the prompt that evolves
  examples.csv: inputs, and the answers that they should get
  judge.py: "scores a reply: exact match, a model's verdict or your own rule"
  evaluator.py: asks the solver model about one example
  evoalloc.yaml: the description, and any setting
next:
  - evoalloc check {folder} --model openai/gpt-5-mini
  - evoalloc run {folder} --model openai/gpt-5-mini
