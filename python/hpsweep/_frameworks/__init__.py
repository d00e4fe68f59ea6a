"""What is particular to PyTorch, Lightning, Transformers or Optuna."""
