"""Problems as frozen data, and all validation. Nothing here touches OpenCL."""
