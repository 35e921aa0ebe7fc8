description: >-
  Schedule jobs on one machine so as to minimise total weighted tardiness: the sum, over the jobs, of weight
  times the time by which the job finishes after its due date. Whenever the machine is free, the waiting job
  with the lowest `priority` runs next. Instances have 30 jobs, with due dates from loose to tight and from
  bunched to spread out. Each scores reference / (reference + tardiness), where the reference is about the
  tardiness of the better of two textbook rules: 0.5 matches that rule, and 1 means that no job is late.
direction: maximize
evaluation:
  timeout: 10
