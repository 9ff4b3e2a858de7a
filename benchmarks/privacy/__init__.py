"""Benchmarks of playback and text masking, and the training of the bundled text detector."""
