"""A context, and the types that pack it for kernels."""
