"""Devices, contexts, arrays, and running a plan."""
