"""The annotation methods, which `annotate.registry` lists, and the parts that they are built from."""
