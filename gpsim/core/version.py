"""The version of gpsim, which files and workers record."""

__version__ = "0.2.0"
