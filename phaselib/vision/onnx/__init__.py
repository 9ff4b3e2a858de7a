"""Inference on the CPU with ONNX Runtime, from graphs that are exported from the torch models."""
