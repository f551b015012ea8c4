package main

import (
	"flag"
	"fmt"
	"math"
	"path/filepath"
	"testing"

	"github.com/troupe-engine/troupe/tensor"
)

var givenFolder = flag.String("folder", "", "also check this model, which has an expected.json like those of testdata/folders.py")

// An expectation is what a reference made of a folder. Each pair of fields may be left out.
type expectation struct {
	Prompt, Text string
	PromptIDs    []int     `json:"prompt_ids"`
	LastLogits   []float64 `json:"last_logits"`
	GreedyIDs    []int     `json:"greedy_ids"`
}

func TestFoldersOfTransformersGiveItsTokens(t *testing.T) {
	t.Parallel()
	root := t.TempDir()
	python(t, "torch, transformers, tokenizers", "folders.py", root)
	folders, _ := filepath.Glob(filepath.Join(root, "*"))
	if shards, _ := filepath.Glob(filepath.Join(root, "*", "*-of-*.safetensors")); len(shards) < 2 {
		t.Fatalf("the folders %q have no shards", folders)
	}
	if *givenFolder != "" {
		folders = append(folders, *givenFolder)
	}
	for i, dir := range folders {
		t.Run(filepath.Base(dir), func(t *testing.T) {
			var want expectation
			ok(t, readJSON(filepath.Join(dir, "expected.json"), &want, nil))
			tokens, replicas := fmt.Sprint(len(want.GreedyIDs)), 2+i
			if want.Text != "" {
				prints(t, want.Text+"\n", dir, "-replicas", "1", "-tokens", tokens, "-prompt", want.Prompt)
			}
			if want.PromptIDs == nil {
				return
			}
			prints(t, "ids "+list(want.GreedyIDs, " ")+"\n", dir, "-replicas", fmt.Sprint(replicas), "-tokens", tokens, "-ids", list(want.PromptIDs, ","))
			for quantize, limit := range map[bool]float64{false: 1e-4, true: 0.25} {
				relative, largest := want.distance(t, loaded(t, dir, 2, quantize))
				if t.Logf("with -quantize=%v the logits move by %.2g of their root mean square, and by %.2g at most", quantize, relative, largest); !(relative < limit) {
					t.Errorf("that is more than %v", limit)
				}
			}
		})
	}
}

// distance compares m's logits after the prompt with the expected ones.
func (e expectation) distance(t *testing.T, m *model) (relative, largest float64) {
	in := m.inputsOf([]feed{{Tokens: e.PromptIDs, Length: len(e.PromptIDs)}})
	value, err := joined(m.stream, m.logits(m.stream, in)).Value(t.Context())
	ok(t, err)
	got, err := tensor.View[float32](value)
	ok(t, err)
	var moved, size float64
	for i, want := range e.LastLogits {
		gap := float64(got[i]) - want
		moved, size, largest = moved+gap*gap, size+want*want, max(largest, math.Abs(gap))
	}
	return math.Sqrt(moved / size), largest
}
