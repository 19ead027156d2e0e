"""A toy collection: tiles cut from the pictures that ship inside scikit-image."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image
from skimage import data

from gpsim.api.indexing import index
from gpsim.api.training import train
from gpsim.core.files import check_target
from gpsim.core.progress import log
from gpsim.data.reading.tables import format_csv
from gpsim.training.run import Run

STORE_FILE = "demo.h5"
PICTURES = {
    "tissue": ["immunohistochemistry"],
    "retina": ["retina"],
    "cell": ["cell"],
    "text": ["page", "text"],
    "photograph": ["coffee", "chelsea", "rocket", "camera"],
}
TILE = 40
TILES_PER_SIDE = 60  # Of each class, for training and for test.
TRAINING_SHARE = 0.55  # Of a picture's width.

ADVICE = """\
This is a toy: tiles of one picture resemble each other, so the accuracy says nothing about real work.
For your own images, in a folder with one subfolder per class or a table with path and label columns:

    gpsim index IMAGES -o store.h5
    gpsim train store.h5 -o run
    gpsim classify run new-image.jpg"""


def run(folder: Path | None, workers: int | None, force: bool) -> Run:
    """Index and train, in a folder that is kept only if it is named."""
    with TemporaryDirectory() as scratch:
        folder = folder or Path(scratch)
        check_target(folder, force, [STORE_FILE])
        log.info("Cutting tiles. The first run also compiles the kernels, which later runs reuse.")
        store = index(_write_tiles(folder), folder / STORE_FILE, workers=workers, force=force)
        return train(store, folder / "run", workers=workers, force=force)


def _write_tiles(folder: Path) -> Path:
    """Save the tiles and their table, and return the table's path."""
    rows = []
    (folder / "tiles").mkdir(parents=True, exist_ok=True)
    for label, names in PICTURES.items():
        for split in ("train", "test"):
            tiles = [tile for name in names for tile in _cut(name, split)]
            for name, group, tile in tiles[:: max(1, len(tiles) // TILES_PER_SIDE)]:
                tile.save(folder / "tiles" / name)
                rows.append((f"tiles/{name}", label, group, split))
    table = folder / "labels.csv"
    table.write_text(format_csv(("path", "label", "group", "split"), rows), encoding="utf-8")
    return table


def _cut(name: str, split: str) -> Iterator[tuple[str, str, Image.Image]]:
    """Yield the file name, group and image of a picture's tiles for one side of the split.

    Training tiles lie left of a gap one tile wide, and test tiles right of it. Each row is a group.
    """
    picture = Image.fromarray(getattr(data, name)()).convert("RGB")
    if name == "retina":  # Leave out the black corners around the eye.
        margin = picture.width // 6
        picture = picture.crop((margin, margin, picture.width - margin, picture.height - margin))
    columns = picture.width // TILE
    gap = int(columns * TRAINING_SHARE)
    for row in range(picture.height // TILE):
        group = f"{name}-{split}-{row}"
        for column in range(gap) if split == "train" else range(gap + 1, columns):
            box = column * TILE, row * TILE, (column + 1) * TILE, (row + 1) * TILE
            yield f"{group}-{column}.png", group, picture.crop(box)
