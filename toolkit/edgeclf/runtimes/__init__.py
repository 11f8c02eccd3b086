"""Runners: images in, scores out."""
