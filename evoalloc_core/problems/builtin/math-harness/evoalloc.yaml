description: >-
  Improve a scaffold that gets a language model to answer mathematical questions, from arithmetic to contest
  level. `answer(question)` returns an integer, or None to pass, and the score is the share that it gets right.
  It reaches the model through `solver(prompt, system="", temperature=None, max_tokens=None)` from
  `evoalloc.kit`, which returns the reply's text. Temperature runs from 0 to 1. Calls are independent of each
  other, run one at a time, and are paid for. A reply may be cut short or empty. `solver` raises
  `evoalloc.kit.SolverError` for a prompt that is too long, and past the cap on calls for one question, which
  is 16 by default. An uncaught exception fails the whole program. There is no network.
direction: maximize
solver:
  enabled: true
evaluation:
  timeout: 30
  repeats: 2
  noisy: true
presets:
  paper:
    evaluation:
      repeats: 3
      noisy: false
    allocator:
      partial_size: 8
