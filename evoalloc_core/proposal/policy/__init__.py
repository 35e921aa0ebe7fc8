"""How proposals are spent: which model, with which operator, on which block, and after a failure."""
