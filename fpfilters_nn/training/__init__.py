"""Training on synthetic prints, and fine-tuning on pseudo-labeled real prints."""
