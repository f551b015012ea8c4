"""Checks the files that Go wrote in a directory, and writes some for Go to check."""

import os
import sys

import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

os.chdir(sys.argv[1])

notes = {"epoch": "3", "note": 'naïve "<text>"\n'}
want = {
    "bool": torch.tensor([True, False, True]),
    "float16": torch.tensor([-1.5, 65504], dtype=torch.float16),
    "bfloat16": torch.tensor([-1.5, 2.0**100], dtype=torch.bfloat16),
    "float64": torch.tensor([0.1, -0.0, float("inf")], dtype=torch.float64),
    "layer/größe": torch.tensor([[1.0, 2, 3], [4, 5, 6]]),
    "scalar": torch.tensor(0.25),
    "empty": torch.zeros(2, 0),
}
for name in "int8 int16 int32 int64 uint8 uint16 uint32 uint64".split():
    dtype = getattr(torch, name)
    limits = torch.iinfo(dtype)
    want[name] = torch.tensor([limits.min, 1, limits.max], dtype=dtype)


def describe(tensors):
    return {name: (t.dtype, t.shape, repr(t.tolist())) for name, t in tensors.items()}


got = load_file("ours")
with safe_open("ours", "pt") as f:
    metadata = f.metadata()
assert describe(got) == describe(want), describe(got)
assert metadata.items() >= {**notes, "troupe.version": "1", "troupe.step": "1200"}.items(), metadata
assert load_file("nothing") == {}

save_file(want, "bare")
save_file(want, "noted", notes)
save_file(got, "rewritten", metadata)
save_file({"w": torch.zeros(2, dtype=torch.float8_e4m3fn)}, "float8")
