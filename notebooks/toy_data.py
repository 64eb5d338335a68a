"""Shapes drawn on pieces of the bundled photo, so that the notebooks need no data set."""

import random
from pathlib import Path

from PIL import Image, ImageDraw

import resnet_keras as rk

CORNERS = {"disc": 64, "square": 4, "triangle": 3}


def _scene(chance: random.Random, side: int) -> Image.Image:
    with Image.open(rk.SAMPLE_PHOTO) as photo:
        left, top = chance.randrange(photo.width - side), chance.randrange(photo.height - side)
        return photo.crop((left, top, left + side, top + side))


def _draw(image: Image.Image, chance: random.Random, name: str, x: int, y: int, radius: int) -> tuple[int, ...]:
    mask = Image.new("1", image.size)
    ImageDraw.Draw(mask).regular_polygon((x, y, radius), CORNERS[name], chance.randrange(360), fill=1)
    image.paste(tuple(chance.randrange(256) for _ in "rgb"), mask=mask)
    return mask.getbbox()


def class_folders(folder: Path, per_class: int = 80) -> Path:
    chance = random.Random(0)
    for name in CORNERS:
        (folder / name).mkdir(parents=True, exist_ok=True)
        for index in range(per_class):
            image = _scene(chance, 96)
            _draw(image, chance, name, chance.randint(36, 60), chance.randint(36, 60), chance.randint(14, 30))
            image.save(folder / name / f"{index}.jpg")
    return folder


def boxes(folder: Path, images: int = 60) -> Path:
    """A CSV file with a train and a val split."""
    chance, lines = random.Random(0), ["path,x1,y1,x2,y2,class,split"]
    folder.mkdir(parents=True, exist_ok=True)
    for index in range(images):
        image, split = _scene(chance, 256), "train" if index % 6 else "val"
        for x, y in chance.sample([(64, 64), (64, 192), (192, 64), (192, 192)], 3):
            name, jitter = chance.choice(list(CORNERS)), chance.randint(-16, 16)
            box = _draw(image, chance, name, x + jitter, y - jitter, chance.randint(22, 46))
            lines.append(",".join(map(str, (f"{index}.jpg", *box, name, split))))
        image.save(folder / f"{index}.jpg")
    (folder / "boxes.csv").write_text("\n".join(lines))
    return folder / "boxes.csv"
