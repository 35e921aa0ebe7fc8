description: >-
  Reorder perishable goods for a shop, day by day, so as to maximise profit. An order arrives after a lead time
  of 1 to 4 days and keeps for 2 to 7 more. The oldest units sell first, what expires is thrown away, and demand
  that finds no stock is lost. Demand is noisy around a level that wanders. Each instance simulates one product
  for five years, and scores its mean daily profit. Products sell from 4 to 250 units a day, at margins from thin
  to wide, so their profits differ a hundredfold. `reorder` may use only its arguments.
direction: maximize
evaluation:
  timeout: 10
