"""The schedule for CPUs: one work-item owns a register tile of explicit vectors."""
