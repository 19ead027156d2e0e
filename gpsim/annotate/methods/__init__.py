"""The methods of annotation."""
