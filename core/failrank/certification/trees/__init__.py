"""The verifier for tree ensembles."""
