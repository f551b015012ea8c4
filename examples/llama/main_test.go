package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/checkpoint"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
	"github.com/troupe-engine/troupe/tensor"
)

// With asExample set, the test binary is the example.
const asExample = "TROUPE_TEST_AS_EXAMPLE"

// testLimit bounds a wait that only a fault makes long.
const testLimit = 2 * time.Minute

func TestMain(m *testing.M) {
	if os.Getenv(asExample) != "" {
		main()
		testenv.Exit(0)
	}
	goleak.VerifyTestMain(m, goleak.Cleanup(testenv.Exit))
}

func ok(t *testing.T, err error) {
	if t.Helper(); err != nil {
		t.Fatal(err)
	}
}

func says(t *testing.T, err error, part string) {
	if t.Helper(); err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("got the error %v, want one that says %q", err, part)
	}
}

// python runs a script of testdata, and returns what it printed.
func python(t *testing.T, needs, script string, args ...string) string {
	t.Helper()
	path := cmp.Or(os.Getenv("TROUPE_TEST_PYTHON"), "python3")
	if exec.Command(path, "-c", "import importlib.util as u, sys; sys.exit(not all(map(u.find_spec, sys.argv[1].split(', '))))", needs).Run() != nil {
		testenv.Missing(t, "Python with "+needs+", as python3 or $TROUPE_TEST_PYTHON")
	}
	var complaints strings.Builder
	cmd := exec.CommandContext(t.Context(), path, append([]string{filepath.Join("testdata", script)}, args...)...)
	cmd.Env, cmd.Stderr = append(os.Environ(), "HF_HUB_OFFLINE=1"), &complaints
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, &complaints)
	}
	return string(out)
}

// llama runs the example in this process, and returns what it printed.
func llama(t *testing.T, dir string, args ...string) (string, error) {
	var out strings.Builder
	set, err := parse(append([]string{"-model", dir}, args...), io.Discard)
	if err == nil {
		err = run(t.Context(), &out, io.Discard, set)
	}
	return out.String(), err
}

func prints(t *testing.T, want, dir string, args ...string) {
	t.Helper()
	if got, err := llama(t, dir, args...); err != nil || got != want {
		t.Errorf("%q printed %q, %v, want %q", args, got, err, want)
	}
}

// list writes ids with that between them.
func list(ids []int, between string) string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(ids), "[]"), " ", between)
}

func writeJSON(t *testing.T, dir, name string, value any) {
	t.Helper()
	text, err := json.Marshal(value)
	ok(t, err)
	ok(t, os.WriteFile(filepath.Join(dir, name), text, 0o600))
}

// letters are the tokens of a small model, which has no end token.
const letters = "abcdefghijklmnopqrstuvwxyz"

// smallModel saves a random model, with changes to its config.json and its weights. It needs no Python.
func smallModel(t *testing.T, changes object, edit func(weights map[string]*tensor.Tensor)) string {
	const hidden, inner, keys = 16, 21, 8
	dir, random, weights := t.TempDir(), rand.New(rand.NewPCG(1, 2)), map[string]*tensor.Tensor{}
	add := func(name string, mean, spread float64, shape ...int) {
		values := make([]float32, shape[0]*append(shape, 1)[1])
		for i := range values {
			values[i] = float32(mean + spread*random.NormFloat64())
		}
		var err error
		weights[name+".weight"], err = tensor.New(values, shape...)
		ok(t, err)
	}
	add("model.embed_tokens", 0, 1, len(letters), hidden)
	add("model.norm", 1, 0.1, hidden)
	add("lm_head", 0, 1, len(letters), hidden)
	for _, layer := range []string{"model.layers.0.", "model.layers.1."} {
		add(layer+"input_layernorm", 1, 0.1, hidden)
		add(layer+"self_attn.q_proj", 0, 0.4, hidden, hidden)
		add(layer+"self_attn.k_proj", 0, 0.4, keys, hidden)
		add(layer+"self_attn.v_proj", 0, 0.4, keys, hidden)
		add(layer+"self_attn.o_proj", 0, 0.4, hidden, hidden)
		add(layer+"post_attention_layernorm", 1, 0.1, hidden)
		add(layer+"mlp.gate_proj", 0, 0.3, inner, hidden)
		add(layer+"mlp.up_proj", 0, 0.3, inner, hidden)
		add(layer+"mlp.down_proj", 0, 0.3, hidden, inner)
	}
	if edit != nil {
		edit(weights)
	}
	ok(t, checkpoint.Save(t.Context(), filepath.Join(dir, "model.safetensors"), &checkpoint.Checkpoint{Tensors: weights}))

	config := object{
		"model_type": "llama", "vocab_size": len(letters), "hidden_size": hidden, "intermediate_size": inner, "num_hidden_layers": 2,
		"num_attention_heads": 4, "num_key_value_heads": 2, "max_position_embeddings": 1 << 20, "bos_token_id": 0,
	}
	maps.Copy(config, changes)
	writeJSON(t, dir, "config.json", config)
	vocabulary := object{}
	for id, letter := range letters {
		vocabulary[string(letter)] = id
	}
	writeJSON(t, dir, "tokenizer.json", object{"model": object{"type": "BPE", "vocab": vocabulary, "merges": []string{}}, "decoder": object{"type": "Fuse"}})
	return dir
}

// spoil is an edit that makes the letter z fail every prompt that has it. No other text is affected.
func spoil(weights map[string]*tensor.Tensor) {
	for name, row := range map[string]float32{"model.embed_tokens.weight": float32(math.NaN()), "lm_head.weight": 0} {
		values, _ := tensor.Values[float32](weights[name])
		width := len(values) / len(letters)
		for i := range width {
			values[len(values)-1-i] = row
		}
		weights[name], _ = tensor.New(values, len(letters), width)
	}
}

// continued returns the text that follows a prompt, when one replica has nothing else to do.
func continued(t *testing.T, dir, prompt string, tokens int) string {
	t.Helper()
	text, err := llama(t, dir, "-replicas", "1", "-prompt", prompt, "-tokens", fmt.Sprint(tokens))
	ok(t, err)
	return strings.TrimSuffix(strings.TrimPrefix(text, prompt), "\n")
}

func loaded(t *testing.T, dir string, replicas int, quantize bool) *model {
	t.Helper()
	c, err := readConfig(dir)
	ok(t, err)
	eng, err := troupe.New(troupe.WithCPUs(replicas))
	ok(t, err)
	t.Cleanup(func() { eng.Close() })
	device, err := eng.Parallel(eng.Devices()...)
	ok(t, err)
	m := newModel(c, eng.Stream(t.Context()).On(device), span{0, replicas}, replicas)
	ok(t, m.load(t.Context(), dir, quantize))
	return m
}
