"""What is particular to PyTorch, Lightning or Transformers."""
