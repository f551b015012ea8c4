"""Times PyTorch's ops on one thread. timeops/main.go does so for Troupe, and describes the lines that both read.

A time includes the call from Python. A transpose is made contiguous, since Troupe's is a copy.
"""

import statistics
import sys
import time

import torch
from torch.nn import functional

BATCH_NS = 20_000_000

# These are called as they are, so that no wrapper adds to PyTorch's time.
PLAIN = {name: getattr(torch, name) for name in "add mul div pow less relu abs exp tanh sigmoid erf sin log sqrt rsqrt".split()}
PLAIN.update(gelu=functional.gelu, select=torch.where, matmul=torch.mm, matmul_transpose_b=functional.linear, batch_matmul=torch.bmm)
CASTS = {"int32": "int", "int64": "long", "uint8": "byte", "float16": "half", "bfloat16": "bfloat16", "float32": "float", "float64": "double"}


def function_of(op):
    name, _, setting = op.partition(":")
    if name == "cast":
        return getattr(torch.Tensor, CASTS[setting])
    axes = tuple(int(axis) for axis in setting.split(",") if axis)
    axis = axes[0] if len(axes) == 1 else axes
    if not axes and name in ("sum", "mean", "max", "min"):
        return getattr(torch, name)
    return PLAIN.get(name) or {
        "softmax": lambda x: x.softmax(-1),
        "log_softmax": lambda x: x.log_softmax(-1),
        "cross_entropy": lambda x, labels: functional.cross_entropy(x, labels, reduction="none"),
        "sum": lambda x: x.sum(axis),
        "mean": lambda x: x.mean(axis),
        "max": lambda x: x.amax(axis),
        "min": lambda x: x.amin(axis),
        "argmax": lambda x: x.argmax(axis),
        "transpose": (lambda x: x.permute(*axes).contiguous()) if axes else (lambda x: x.t().contiguous()),
        "gather": lambda x, indices: x.index_select(axis, indices),
        "concat": lambda *parts: torch.cat(parts, axis),
        "matmul_transpose_a": lambda a, b: torch.mm(a.t(), b),
    }[name]


def draw(word):
    name, lengths, *limit = word.split(":")
    shape = [int(length) for length in lengths.split("x") if length]
    x = torch.rand(shape) * float(limit[0]) if limit else torch.randn(shape)
    return (x.floor() if name == "bool" else x).to(getattr(torch, name))


def measure(op, *words):
    function, inputs = function_of(op), [draw(word) for word in words]
    function(*inputs)
    calls, times = 1, []
    while len(times) < 3:
        start = time.process_time_ns()
        for _ in range(calls):
            function(*inputs)
        spent = time.process_time_ns() - start
        if spent >= BATCH_NS or times:
            times.append(spent / 1000 / calls)
        else:
            calls *= 2
    return statistics.median(times)


if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.manual_seed(1)
    # This raises glibc's threshold for mapping a block afresh, which would charge PyTorch for page faults.
    torch.empty(31 << 20, dtype=torch.uint8)
    with torch.inference_mode():
        for line in sys.stdin:
            print(measure(*line.split()), flush=True)
