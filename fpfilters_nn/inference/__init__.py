"""Inference on stacks of images of any size. `dispatch` is the entry point."""
