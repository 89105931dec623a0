"""The stages of the flows, one to a file. Each is a plain function of a `Run`."""
