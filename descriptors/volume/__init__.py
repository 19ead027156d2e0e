"""CT cases in; named features of the liver, its vessels and its lesions out. See docs/volumes.md."""
