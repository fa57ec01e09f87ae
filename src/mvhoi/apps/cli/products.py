"""The command that makes a product."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from mvhoi.apps.cli.options import Device, Height, Overwrite, ProductFiles, Quiet, Shape


def product(
    photos: ProductFiles,
    output: Annotated[
        Path, Option("--output", "-o", metavar="FILE", help=".product, .glb, or .jpg for a turntable sheet.")
    ],
    shape: Shape = None,
    height: Height = None,
    overwrite: Overwrite = False,
    device: Device = None,
    quiet: Quiet = False,
) -> None:
    """Build PRODUCT once, to save it, export it or look at it from all round."""
    from mvhoi.api import products
    from mvhoi.core.progress import Progress
    from mvhoi.product.cameras.sides import AROUND, unphotographed

    products.check_export(output, products.ProductFiles.of(photos, shape).inputs, overwrite)
    built = products.build_product(
        photos, shape=shape, height=height, device=device, progress=(log := Progress(not quiet))
    )
    if sides := [side for side in unphotographed(built) if side in AROUND]:
        log.note(f"no photo shows the product's {' or '.join(sides)}, which is made up")
    products.export_product(built, output, overwrite=overwrite)
    typer.echo(typer.format_filename(output))
