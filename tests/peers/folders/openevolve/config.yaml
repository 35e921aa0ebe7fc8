max_iterations: 60
checkpoint_interval: 10
llm:
  api_base: https://models.example/v1
  api_key: ${EXAMPLE_KEY}
  primary_model: large
  secondary_model: small
  temperature: 0.4
  top_p: null
prompt:
  system_message: Fit the line.
database:
  num_islands: 3
evaluator:
  timeout: 20
  cascade_thresholds: [0.1, 0.2]
