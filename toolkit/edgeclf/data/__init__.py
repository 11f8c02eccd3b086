"""Labelled images: readers, splits, built-in sets, and the one definition of preprocessing."""
