"""Reading a wide CSV file, against pandas: CPU time, and peak memory a cell."""

import json
import tempfile
from pathlib import Path

import numpy as np
from enumeration import row
from scale import python

SAMPLES, GENES = 500, 19_000

# Each reading has a process of its own, so that the peak of memory is its own too.
_READ = """
import json, re, sys, time
import pandas as pd
from bayesieve import read_table

def memory(field):
    return 1024 * int(re.search(field + r":\\s*(\\d+)", open("/proc/self/status").read())[1])

reader, path = sys.argv[1:]
before, began = memory("VmRSS"), time.process_time()
table = read_table(path) if reader == "ours" else pd.read_csv(path, index_col=0)
print(json.dumps([time.process_time() - began, (memory("VmHWM") - before) / table.size]))
"""


def write(path, values, quote):
    with open(path, "w") as file:
        print("id", *(f"g{j}" for j in range(GENES)), sep=",", file=file)
        for i, sample in enumerate(values):
            print(f"{quote}s{i}{quote},{','.join(map(str, sample.tolist()))}", file=file)


def wide_csv():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(SAMPLES, GENES))
    forms = {
        "4 decimals": (values.round(4), ""),
        "4 decimals, quoted ids": (values.round(4), '"'),
        "17 digits": (values, ""),
        "counts": (rng.poisson(100 * np.exp(values)), ""),
    }
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for form, content in forms.items():
            write(path := Path(folder) / "genes.csv", *content)
            ours, theirs = (
                json.loads(python("-c", _READ, who, path)) for who in ("ours", "pandas")
            )
            task = f"read {SAMPLES} x {GENES:,}, {form}"
            rows.append(row(task, "pandas.read_csv", ours[0], theirs[0], 1, "CPU s"))
            rows.append(row(f"{task}: memory", "budget", ours[1], 25, 1, "bytes a cell"))
    return rows


DEFAULT = (wide_csv,)
