"""The rules that turn distances into a class."""
