"""The C kernels, and the Python that checks their arguments."""
