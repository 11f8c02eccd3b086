"""The HTML report: one offline page about a bundle, and its plots as PNG."""
