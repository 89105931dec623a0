"""LBFGS* at many values of C, in passes over the rows that they share."""
