"""This layer runs work on other processes and machines. Only it knows Dask."""
