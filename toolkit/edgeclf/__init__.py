"""Prune, quantize, verify and benchmark image classifiers for edge devices."""
