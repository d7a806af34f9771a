"""Read a matrix file and expand it into cells."""
