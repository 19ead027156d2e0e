"""Images in; vectors and distances out.

This file imports nothing, so that a command pays only for the modules it uses.
"""


class InputError(ValueError):
    """Something the user gave is wrong. The message names the place, the cause and the remedy."""
