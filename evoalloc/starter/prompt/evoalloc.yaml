# The proposing model reads the description. Put your own task in its first sentence.
description: >-
  Write the prompt with which a language model routes a customer's message to the right team.
  The program is that prompt, in plain text. A placeholder such as {question} stands for an example's input.
  The score is the share of examples that the model answers correctly. Its reply must be the answer alone, or
  end in a line "Answer: ...". The prompt will be tested on other examples, so state rules that hold in
  general, and do not list the examples that feedback shows.

problem:
  files: prompt.txt

questions:
  file: examples.csv   # these examples are invented and model-labelled
  holdout_share: 0.33  # never shown to the search; or name a second table, with `holdout: FILE`
  # For columns with other names than question and answer, input and output, or text and label:
  # question_column: review  # or several: [passage, question]
  # answer_column: sentiment

solver:
  enabled: true
  max_tokens: 1024  # of a reply, with any reasoning
  # model: openai/gpt-5-nano  # the model that the prompt is for, if it is not the one that proposes

# model: openai/gpt-5-mini
budget: 20  # times the examples is how often the search may ask the solver
