"""From a launch description to OpenCL source."""
