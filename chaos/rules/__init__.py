"""Each rule yields what it finds wrong with one case, or with the whole run."""
