"""A seeded fuzzer of the manifest and layout readers: `python -m tests.data.fuzz_sources SEED COUNT`.

Each case mutates one file of a valid data set. Any exception other than InputError, or a resource limit,
ends the process with a non-zero status.
"""

import io
import json
import random
import re
import resource
import signal
import sys
import tempfile
import zipfile
from collections import Counter
from pathlib import Path

import numpy as np
import openpyxl
from PIL import Image

from rcaf_monai.data.issues import DataRequirements
from rcaf_monai.data.opening import read_cohort_index
from rcaf_monai.data.sources.manifest import write_manifest
from rcaf_monai.errors import InputError

MEMORY_LIMIT_BYTES = 2 * 2**30
CASE_CPU_SECONDS = 10
MANIFEST = (
    "patient_id,nodule_id,image,mask,diagnosis,subtype,set,fold,pixel_spacing,frame,orientation,age\n"
    "007,1,a.png,a.png|b.png,benign,,train,0,0.07,1,rows_first,40\n"
    '7,2,b.png,none,M,PTC,test,,"0,1",,,\n'
)
WORDS = r"""
    " , ; | \ / .. - < > & [ ] { } [] {} "" null true NaN Infinity 1e999 -1 0 1048576 99999999999 N/A é 张 ² ٣
    split fold lesion visit spacing_x spacing_cm label image manifest_version val C:\a A1:XFD1048576
"""
TOKENS = [*WORDS.split(), "", *"\n\r\t\0\ufeff", *(text * 5000 for text in ("9", "-", "[", "a/")), "é" * 200]


def build_data_sets():
    """Return the content of each file, by data set and relative path. The first file of each is mutated."""
    image, workbook_file = io.BytesIO(), io.BytesIO()
    Image.fromarray(np.full((32, 32), 128, np.uint8)).save(image, "PNG")
    png = image.getvalue()
    workbook = openpyxl.Workbook()
    for line in MANIFEST.replace('"0,1"', "0.1").splitlines():
        workbook.active.append([int(cell) if cell.isdecimal() else cell for cell in line.split(",")])
    workbook.active.merge_cells("B2:B3")
    workbook.save(workbook_file)
    points = [{"x": x, "y": y} for x, y in [(2, 2), (20, 2), (20, 20)]]
    svg = json.dumps([{"regionType": "freehand", "points": points}])
    ddti = f"<case><age>4</age><tirads>3</tirads><mark><image>1</image><svg>{svg}</svg></mark></case>"
    box = "<bndbox><xmin>2</xmin><ymin>2</ymin><xmax>20</xmax><ymax>20</ymax></bndbox>"
    voc = (
        f'<?xml version="1.0" encoding="utf-8"?><annotation><object><name>1</name>{box}</object></annotation>'
    )
    tn5000 = {"Annotations/0.xml": voc.encode(), "JPEGImages/0.jpg": png}
    records = json.dumps({"1": {"age": 40, "gender": 1, "conclusion": 1, "nodule_1": {"TIRADS": 4}}})
    return {
        "csv": {"manifest.csv": MANIFEST.encode(), "a.png": png, "b.png": png},
        "utf16": {"manifest.csv": MANIFEST.encode("utf-16")},
        "xlsx": {"manifest.xlsx": workbook_file.getvalue()},
        "ddti": {"1.xml": ddti.encode(), "1_1.jpg": png},
        "tn3k": {"label4test.csv": b"0.jpg,1\n", "test-image/0.jpg": png},
        "tn5000": tn5000,
        "tn5000_splits": {"ImageSets/Main/test.txt": b"0\n", **tn5000},
        "thyroidxl": {"stats/id2info_eng.json": records.encode(), "train/images/1_0.png": png},
        "pairs": {"masks/normal/a_mask.png": png, "images/normal/a.png": png},
        "busi": {"normal/a_mask.png": png, "normal/a.png": png, "b.png": png, "b_mask_1.png": png},
    }


def mutate_bytes(content, rng):
    for _ in range(rng.randint(1, 3)):
        start = rng.randrange(len(content) + 1)
        words = list(re.finditer(rb'[\w.:]+|"[^"]*"|\[[^][]*\]|\{[^{}]*\}', content))
        kind = rng.random()
        if kind < 0.65 and words:
            word = rng.choice(words)
            content = content[: word.start()] + rng.choice(TOKENS).encode() + content[word.end() :]
        elif kind < 0.8:
            content = content[:start] + rng.randbytes(rng.randint(1, 3)) + content[start + 1 :]
        elif kind < 0.95:
            content = content[:start] + content[max(0, start + rng.randint(-40, 40)) :]
        else:
            content = content[:start]
    return content


def mutate_worksheet(content, rng):
    """Mutate a cell reference or value inside the archive, so that most cases are valid zip and XML."""
    output = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as source, zipfile.ZipFile(output, "w") as target:
        for name in source.namelist():
            member = source.read(name)
            if name.endswith(("sheet1.xml", "sharedStrings.xml")) and rng.random() < 0.7:
                value = rng.choice(list(re.finditer(rb'(?<==")[\w:]+(?=")|(?<=>)[^<]+', member)))
                member = member[: value.start()] + rng.choice(TOKENS).encode() + member[value.end() :]
            target.writestr(name, member)
    return output.getvalue()


def run_case(files, rng, directory):
    """Return whether the mutated data set gave a result or was refused."""
    files = dict(files)
    name = next(iter(files))
    is_workbook = name.endswith(".xlsx") and rng.random() < 0.8
    files[name] = (mutate_worksheet if is_workbook else mutate_bytes)(files[name], rng)
    if rng.random() < 0.1:
        suffix = rng.choice(["/a.png", "_1.png", ".png", "/.png", " (1).png"])
        files[rng.choice(list(files)).removesuffix(".png") + "_mask" + suffix] = b""
    for name, content in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(content)
    requirements = DataRequirements(
        labels=rng.random() < 0.5, masks=rng.random() < 0.5, predicting=rng.random() < 0.2
    )
    try:
        result = read_cohort_index(directory, requirements)
        if result and not result.errors:
            write_manifest(result.cohort, directory / "saved" / "manifest.csv")
            return "result"
    except InputError:
        pass
    return "refused"


def run_fuzzer(seed, case_count):
    data_sets = build_data_sets()
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_LIMIT_BYTES, MEMORY_LIMIT_BYTES))
    outcomes = Counter()
    for index in range(case_count):
        name = list(data_sets)[index % len(data_sets)]
        signal.setitimer(signal.ITIMER_PROF, CASE_CPU_SECONDS)  # SIGPROF terminates the process
        print(f"case {index}: {name}", file=sys.stderr)
        with tempfile.TemporaryDirectory() as directory:
            outcomes[run_case(data_sets[name], random.Random(f"{seed}/{index}"), Path(directory))] += 1
    print(json.dumps(outcomes))


if __name__ == "__main__":
    run_fuzzer(int(sys.argv[1]), int(sys.argv[2]))
