package main

import (
	"context"
	"errors"
	"strings"
)

// A pyTorch is the one that -python has.
type pyTorch struct {
	version      string
	instructions string // the best that it uses on this CPU
}

func findTorch(ctx context.Context, python string) (pyTorch, error) {
	about, err := output(ctx, python, "-c", "import torch; print(torch.__version__, torch.backends.cpu.get_cpu_capability())")
	if err != nil {
		return pyTorch{}, errors.New("-python names no Python with PyTorch")
	}
	version, instructions, _ := strings.Cut(about, " ")
	return pyTorch{version, instructions}, nil
}
