"""A local worker runs this module as it starts."""

import gc

gc.set_threshold(100_000)  # As in the command line: the libraries' lasting objects are slow to search.
