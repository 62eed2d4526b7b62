"""nodeready beside the tools that it replaces, on one guest."""
