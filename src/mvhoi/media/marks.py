"""The mark that says a picture was edited: IPTC's digital source type, in XMP."""

import hashlib
import re
from collections.abc import Callable
from pathlib import Path

TOOL, NOTICE = "mvhoi", "Edited with mvhoi: the product shown was replaced."
_SOURCE_TYPES = "http://cv.iptc.org/newscodes/digitalsourcetype/"
COMPOSITE, GENERATIVE = _SOURCE_TYPES + "composite", _SOURCE_TYPES + "compositeWithTrainedAlgorithmicMedia"
MP4_XMP = bytes.fromhex("be7acfcb97a942e89c71999491e3afac")  # The UUID of its box, from part 3 of XMP's specification.

_END = '/></rdf:RDF></x:xmpmeta><?xpacket end="r"?>'
# With the four bytes after the packet, which in a PNG are its checksum.
_SEAL = re.compile(rb'xmpMM:InstanceID="mvhoi:([0-9a-f]{32})"' + re.escape(_END.encode()) + b"....", re.DOTALL)


def xmp(source_type: str, seal: str = "") -> str:
    instance = f' xmlns:xmpMM="http://ns.adobe.com/xap/1.0/mm/" xmpMM:InstanceID="mvhoi:{seal}"' if seal else ""
    return (
        '<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?><x:xmpmeta xmlns:x="adobe:ns:meta/">'
        '<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#"><rdf:Description rdf:about=""'
        f' xmlns:xmp="http://ns.adobe.com/xap/1.0/" xmp:CreatorTool="{TOOL}"'
        ' xmlns:Iptc4xmpExt="http://iptc.org/std/Iptc4xmpExt/2008-02-29/"'
        f' Iptc4xmpExt:DigitalSourceType="{source_type}"{instance}{_END}'
    )


def _seal(picture: bytes, number: int) -> str:
    return hashlib.sha256(b"%d:" % number + _SEAL.sub(b"", picture, 1)).hexdigest()[:32]


def sealed(
    encode: Callable[[bytes], bytes], source_type: str, number: int, stored: Callable[[bytes], bytes] = bytes
) -> bytes:
    """A frame's file, marked. The mark holds a digest of the rest of the file and of the frame's number.

    `encode` gives the file for an XMP packet, and `stored` the packet as it lies in that file.
    """
    draft = encode(blank := xmp(source_type, "0" * 32).encode())
    return draft.replace(stored(blank), stored(xmp(source_type, _seal(draft, number)).encode()), 1)


def is_ours(path: Path, number: int) -> bool:
    """A frame that someone has retouched or renumbered is theirs, even if it still has the mark."""
    picture = path.read_bytes() if path.is_file() and not path.is_symlink() else b""
    found = _SEAL.search(picture)
    return found is not None and found[1].decode() == _seal(picture, number)
