"""The scheduler: a graph is flattened, planned and run in chunks."""
