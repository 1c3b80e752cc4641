"""Pure functions over measurements: accuracy, layers, causes, trtexec logs and comparison."""
