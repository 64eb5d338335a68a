"""Execute the notebooks, or those whose numbers are given.

With --save, also store their outputs, without logs and with pictures as JPEG.
"""

import base64
import io
import re
import sys
import tempfile
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from PIL import Image

WORTH_KEEPING = re.compile(r"^(?:head: validation|epoch \d|\d+ images|Short side|Anchor coverage).*\n", re.MULTILINE)
SCRATCH_FOLDER = re.compile(re.escape(tempfile.gettempdir()) + r"/tmp\w+/")


def tidied(output):
    if output.get("name") == "stderr":
        output.text = "".join(WORTH_KEEPING.findall(output.text.replace("\r", "\n")))
        return output if output.text else None
    for kind in ("text/plain", "text/html"):
        if kind in output.get("data", {}):
            output.data[kind] = SCRATCH_FOLDER.sub("", output.data[kind])
    if png := output.get("data", {}).pop("image/png", None):
        buffer = io.BytesIO()
        Image.open(io.BytesIO(base64.b64decode(png))).convert("RGB").save(buffer, "JPEG", quality=80)
        output.data["image/jpeg"] = base64.b64encode(buffer.getvalue()).decode()
    if "image/jpeg" in output.get("data", {}):
        output.data["text/plain"] = "<picture>"
    return output


for path in sorted(Path(__file__).parent.glob("*.ipynb")):
    if (wanted := [word for word in sys.argv[1:] if word != "--save"]) and path.name[0] not in wanted:
        continue
    notebook = nbformat.read(path, as_version=4)
    options = {"timeout": 900, "record_timing": False, "coalesce_streams": True}
    NotebookClient(notebook, resources={"metadata": {"path": path.parent}}, **options).execute()
    print(f"{path.name} ran")
    if "--save" in sys.argv:
        for cell in notebook.cells:
            if cell.cell_type == "code":
                cell.outputs = list(filter(None, map(tidied, cell.outputs)))
        nbformat.write(notebook, path)
