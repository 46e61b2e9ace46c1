"""The compiled half of each family. A file here has the name of its family."""
