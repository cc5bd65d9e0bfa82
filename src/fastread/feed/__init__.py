"""Feeds training: which rows come when, and reading them ahead of their use."""
