"""The schedule for GPUs: a work-group stages tiles in local memory."""
