description: >-
  Train a small neural network to the highest validation accuracy after 24 epochs. It has two hidden layers of
  rectified units, and sorts points with 12 features into 10 classes. There are 3,072 training points, in
  batches of 128, and a tenth of their labels are random. What can change is the scale of the first weights,
  the learning rate over time, the update rule, and the noise on the inputs. Only the last epoch's accuracy
  counts.
direction: maximize
evaluation:
  timeout: 60
  steps: curve
