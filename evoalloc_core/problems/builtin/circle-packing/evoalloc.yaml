description: >-
  Place 26 circles in the unit square, none overlapping another or crossing an edge, so that the sum of their
  radii is as large as possible. `layout` proposes the centres and radii; fixed code then shrinks the circles
  until they fit and grows each into the room that is left. The result is checked exactly, with no tolerance.
direction: maximize
evaluation:
  timeout: 30
