"""The data structures that hold a summary's counts, and the kernels that update them."""
