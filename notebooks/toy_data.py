"""Small data sets that are made from two photos at hand, so that the notebooks need no download."""

import random
from pathlib import Path

from matplotlib import cbook
from PIL import Image, ImageDraw, ImageFilter, ImageOps

import resnet_keras as rk

# The US Navy's photo of Grace Hopper, which is in the public domain and comes with matplotlib.
PORTRAIT = Path(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False))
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


def class_folders(folder: Path, per_class: int = 80, seed: int = 0) -> Path:
    """Shapes drawn on pieces of a photo, in a folder for each shape."""
    chance = random.Random(seed)
    for name in CORNERS:
        (folder / name).mkdir(parents=True, exist_ok=True)
        for index in range(per_class):
            image = _scene(chance, 96)
            _draw(image, chance, name, chance.randint(36, 60), chance.randint(36, 60), chance.randint(14, 30))
            image.save(folder / name / f"{index}.jpg")
    return folder


def _cut_outs() -> dict[str, Image.Image]:
    with Image.open(rk.SAMPLE_PHOTO) as cat, Image.open(PORTRAIT) as portrait:
        return {
            "cat": ImageOps.fit(cat, (300, 300), centering=(0.4, 0.5)),
            "admiral": portrait.crop((100, 20, 430, 350)),
        }


def boxes(folder: Path, images: int = 60) -> Path:
    """Faces pasted on blurred pieces of the same photos, and a CSV file with a train and a val split."""
    chance, faces, lines = random.Random(0), _cut_outs(), ["path,x1,y1,x2,y2,class,split"]
    folder.mkdir(parents=True, exist_ok=True)
    for index in range(images):
        image, split = _scene(chance, 256).filter(ImageFilter.GaussianBlur(12)), "train" if index % 6 else "val"
        for left, top in chance.sample([(0, 0), (0, 128), (128, 0), (128, 128)], 3):
            name, side = chance.choice(list(faces)), chance.randint(64, 112)
            x, y = left + chance.randrange(128 - side), top + chance.randrange(128 - side)
            image.paste(faces[name].resize((side, side)), (x, y))
            lines.append(",".join(map(str, (f"{index}.jpg", x, y, x + side, y + side, name, split))))
        image.save(folder / f"{index}.jpg", quality=92)
    (folder / "boxes.csv").write_text("\n".join(lines))
    return folder / "boxes.csv"
