"""Methods that change the graph. Each leaves an ordinary network in the machine."""
