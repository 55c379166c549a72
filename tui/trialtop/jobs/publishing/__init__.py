"""A copy of a job that is fit to publish: what its secrets are, where they lie, and the copy without them."""
