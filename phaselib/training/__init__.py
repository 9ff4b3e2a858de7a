"""From labeled cases to a model."""
