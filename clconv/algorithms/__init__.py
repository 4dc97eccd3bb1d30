"""Stateless planners: a job and a device description in, plans out."""
