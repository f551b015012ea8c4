"""Checks the files that Go wrote in a directory, and writes some for Go to check."""

import json
import os
import struct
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
save_file({"w": torch.zeros(2, dtype=torch.complex64)}, "complex")

os.mkdir("shards")
weight_map = {name: f"model-0000{1 + i % 2}-of-00002.safetensors" for i, name in enumerate(want)}
for shard in set(weight_map.values()):
    save_file({name: t for name, t in want.items() if weight_map[name] == shard}, f"shards/{shard}", {"format": "pt"})
with open("shards/model.safetensors.index.json", "w") as f:
    json.dump({"metadata": {"total_size": 0}, "weight_map": weight_map}, f, indent=2)


def case(name, header, elements, loaded=None):
    """Writes a file, and beside it what PyTorch makes of it, in a plain form."""
    with open(f"{name}.case", "wb") as f:
        f.write(struct.pack("<Q", len(header)) + header.encode() + elements)
    plain = {}
    for key, t in (loaded or load_file(f"{name}.case")).items():
        if t.is_floating_point() and t.itemsize == 1:
            plain[key] = t.to(torch.bfloat16)
            torch.testing.assert_close(plain[key].double(), t.double(), rtol=0, atol=0, equal_nan=True)
        else:
            plain[key] = torch.tensor(t.tolist(), dtype=t.dtype) if t.numel() else t.clone()
    save_file(plain, f"{name}.case.want")


def entry(dtype, shape, start, end, **more):
    return json.dumps({"dtype": dtype, "shape": shape, "data_offsets": [start, end], **more})


codes = bytes(range(256))
for dtype in "BOOL F8_E4M3 F8_E5M2 F8_E8M0".split():
    case(dtype, '{"w":%s}' % entry(dtype, [16, 16], 0, 256), codes)
for dtype, kind in {"F8_E4M3FNUZ": torch.float8_e4m3fnuz, "F8_E5M2FNUZ": torch.float8_e5m2fnuz}.items():
    # Not every release of safetensors has these.
    case(dtype, '{"w":%s}' % entry(dtype, [256], 0, 256), codes, {"w": torch.arange(256).byte().view(kind)})
case("repeated", '{"w":%s,"w":%s}' % (entry("U8", [2], 0, 2), entry("I8", [2], 0, 2)), b"\xff\x01")
case("spaces", ' \n\t{"w":%s}\r\n' % entry("U8", [], 0, 1), b"\x07")
case("notes", '{"__metadata__":{"a":"1","a":"2"},"w":%s}' % entry("U8", [], 0, 1, note="x" * 10000), b"\x07")
case("unaligned", '{"a":%s,"b":%s}' % (entry("U8", [], 0, 1), entry("F64", [1], 1, 9)), b"\x07" + struct.pack("<d", 0.1))
case("vast", '{"w":%s}' % entry("F32", [0, 2**40], 0, 0), b"")
case("listed", '{"w":["U8",[1],[0,1]],"v":{"dtype":{"I8":null},"shape":[],"data_offsets":[1,2]}}', b"\x07\xff")
