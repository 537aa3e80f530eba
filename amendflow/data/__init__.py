"""Where graphs come from: built-in ones, users' tables, PyG and networkx."""
