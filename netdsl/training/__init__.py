"""Training: every method is a function from a `Task` to a `History`. `dispatch.train` is the way in."""
