"""A pydicom plug-in for the compression that Pillow lacks: lossless and 12-bit JPEG, JPEG-LS, JPEG 2000.

Of pydicom's own plug-ins for these, the only one that reads 12-bit JPEG is under the GPL.
"""

import imagecodecs
from pydicom import uid
from pydicom.pixels import get_decoder
from pydicom.pixels.decoders.base import DecodeRunner

from descriptors.loading.picture import Unreadable

_LABEL = "gpsim"
_CODECS = {
    **dict.fromkeys((uid.JPEGExtended12Bit, uid.JPEGLossless, uid.JPEGLosslessSV1), "jpeg8"),
    **dict.fromkeys(uid.JPEGLSTransferSyntaxes, "jpegls"),
    **dict.fromkeys((uid.JPEG2000, uid.JPEG2000Lossless), "jpeg2k"),
    **dict.fromkeys((uid.HTJ2K, uid.HTJ2KLossless, uid.HTJ2KLosslessRPCL), "jpeg2k"),
}
DECODER_DEPENDENCIES = dict.fromkeys(_CODECS, ("imagecodecs",))  # pydicom looks for this name,


def is_available(syntax: str) -> bool:  # and for this one.
    return syntax in _CODECS


def plugin(syntax: uid.UID) -> str:
    """The decoder to name, so that pixels do not depend on which others happen to be installed."""
    if syntax in _CODECS:
        return _LABEL
    if syntax in uid.UncompressedTransferSyntaxes:
        return ""
    if label := {uid.JPEGBaseline8Bit: "pillow", uid.RLELossless: "pydicom"}.get(syntax):
        return label
    raise Unreadable(f"its DICOM compression ({syntax.name}) is not supported", "Save it uncompressed.")


def decode_frame(source: bytes, runner: DecodeRunner) -> bytes:
    codec = _CODECS[runner.transfer_syntax]
    # Colours stay as stored, as pydicom converts them by the file's header.
    is_colour_jpeg = codec == "jpeg8" and runner.samples_per_pixel > 1
    options = {"colorspace": "RGB", "outcolorspace": "RGB"} if is_colour_jpeg else {}
    room = bytearray(int(runner.frame_length()))  # A stream that claims more than the header is refused.
    samples = getattr(imagecodecs, f"{codec}_decode")(source, out=room, **options)
    runner.set_option("planar_configuration", 0)
    runner.set_option("bits_allocated", 8 * samples.itemsize)
    return samples.tobytes()


for _syntax in _CODECS:
    get_decoder(_syntax).add_plugin(_LABEL, (__name__, "decode_frame"))
