description: >-
  Name the pattern on a control chart. A chart has 60 readings of a process, scaled so that in control they are
  independent and normal, with mean 0 and standard deviation 1. Ten patterns are equally common, each from faint
  to plain: `normal`; `spike`, one outlier; `shift`, a lasting step in the mean; `trend`, a steady drift;
  `cycle`, a wave with a period of 8 to 16; `alternation`, up and down by turns; `mixture`, readings drawn from
  two levels; `hugging`, too little spread; `widening`, spread that grows; and `wandering`, readings that follow
  the one before. A chart scores 1 if `diagnose` names its pattern, and 0 if not.
direction: maximize
evaluation:
  timeout: 10
