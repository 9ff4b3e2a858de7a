"""Online step recognition while an operation is recorded."""
