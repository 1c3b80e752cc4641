"""The steps of matrix.model.convert."""
