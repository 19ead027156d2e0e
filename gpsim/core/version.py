"""Files and workers record this version of gpsim."""

__version__ = "0.2.0"
