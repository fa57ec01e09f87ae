"""The options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from mvhoi.core.parsing import parse_click, parse_place, parse_time

RunFolder = Annotated[Path, Option("--output", "-o", metavar="DIR", help="For the weights, curves and state.")]
Changes = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a setting. May repeat.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace existing outputs.")]
Device = Annotated[str | None, Option(metavar="D", help="cpu, cuda, cuda:1, ...  [default: a GPU if any]")]
Mdop = Annotated[str | None, Option(metavar="CKPT", help="Other MDOP weights: a file, a folder or a hub name.")]
MotionEncoder = Annotated[str | None, Option(metavar="CKPT", help="Other motion encoder weights, likewise.")]
Model = Annotated[str | None, Option(metavar="NAME_OR_DIR", help="wan: a diffusers Wan-VACE.  [default: the 1.3B]")]
Size = Annotated[int | None, Option(metavar="PIXELS", help="wan: the generated side.  [default: the model's]")]
PRODUCT = Argument(
    metavar="PRODUCT...", help="1 to 12 photos, or a folder of them; a .glb, .gltf or .obj; or a .product."
)
ProductFiles = Annotated[list[Path], PRODUCT]
Shape = Annotated[
    str | None, Option(metavar="KIND", help="box, round, oval, pouch, flat or free, if the guess is wrong.")
]
Height = Annotated[str | None, Option(metavar="LENGTH", help="The product's real height, as in 120mm, 12cm or 4.7in.")]
Quiet = Annotated[bool, Option("--quiet", "-q", help="Show no progress and no notes.")]
Clicks = Annotated[
    list[str] | None,
    Option(
        metavar="X,Y[@FRAME]",
        help="A point on the object, as 183,560 or 30%,50%. May repeat.  [default: what is held longest]",
    ),
]
Excluded = Annotated[
    list[str] | None, Option(metavar="X,Y[@FRAME]", help="A point that is not the object. May repeat.")
]
Corners = Annotated[str | None, Option(metavar="X0,Y0,X1,Y1", help="A box round the held object.")]
Mask = Annotated[Path | None, Option(help="Its mask: a picture, a sequence or a video.")]
At = Annotated[int | None, Option(metavar="FRAME", help="The frame of the click, box or mask.  [default: 0]")]
Start = Annotated[str | None, Option(metavar="TIME", help="Only from here: seconds, or M:SS.")]
End = Annotated[str | None, Option(metavar="TIME", help="Only until here.")]
Video = Annotated[Path, Argument(metavar="VIDEO", help="A clip of a hand showing a product.")]
Json = Annotated[bool, Option("--json", help="Print one flat JSON object.")]
Host = Annotated[str, Option(help="The address to listen on; 0.0.0.0 lets other machines in.")]
Port = Annotated[int, Option(min=0, max=65535, help="0 takes any free one.")]
NoBrowser = Annotated[bool, Option("--no-browser", help="Only print the page's address.")]


def pointed(
    click: list[str] | None, exclude: list[str] | None, box: str | None, mask: Path | None, at: int | None
) -> dict[str, Any]:
    points = {"click": click, "exclude": exclude}
    parsed = {
        name: [parse_click(text, f"--{name}") for text in texts] if texts else None for name, texts in points.items()
    }
    return parsed | {"box": None if box is None else parse_place(box, "--box", "X0,Y0,X1,Y1"), "mask": mask, "at": at}


def timed(start: str | None, end: str | None) -> dict[str, Any]:
    return {name: parse_time(text, f"--{name}") for name, text in (("start", start), ("end", end)) if text}
