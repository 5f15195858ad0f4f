"""The network architectures. `registry` builds them by name."""
