"""Running work on other processes and machines. Only this package knows Dask."""
