"""The built-in mutator: small random edits to any Python program, with no model."""
