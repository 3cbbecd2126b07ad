"""The kernels that grow symmetric trees, give them votes and score them."""
