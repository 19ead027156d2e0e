"""The Python functions of gpsim. The command line parses its arguments, calls these and prints."""
