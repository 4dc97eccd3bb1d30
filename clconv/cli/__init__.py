"""The ``clconv`` command."""
