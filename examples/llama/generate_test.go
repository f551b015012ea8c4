package main

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/troupe-engine/troupe/internal/testkit/testenv"
	"github.com/troupe-engine/troupe/tensor"
)

// The model has 2 groups, 4 heads, 21 inner units and 26 words, so some replicas lack each.
func TestAnyNumberOfReplicasGivesTheSameTokens(t *testing.T) {
	testenv.Slow(t)
	dir := smallModel(t, nil, nil)
	for _, mode := range [][]string{nil, {"-temperature", "3", "-top-p", "0.9", "-seed", "7"}} {
		args := append([]string{"-ids", "3,25,0,3", "-tokens", "4"}, mode...)
		want, err := llama(t, dir, append(args, "-replicas", "1")...)
		if ok(t, err); !regexp.MustCompile(`^ids( \d+){4}\n$`).MatchString(want) {
			t.Fatalf("it printed %q", want)
		}
		for _, replicas := range testenv.Size([]string{"2", "3", "7", "27"}, []string{"7"}) {
			prints(t, want, dir, append(args, "-replicas", replicas)...)
		}
	}
	_, err := llama(t, dir, "-quantize", "-replicas", "27", "-tokens", "2")
	ok(t, err)
}

func TestOnlyATemperatureMakesItRandom(t *testing.T) {
	testenv.Slow(t)
	dir := smallModel(t, nil, nil)
	greedy := continued(t, dir, "", 6) + "\n"
	prints(t, greedy, dir, "-tokens", "6", "-seed", "5")
	prints(t, greedy, dir, "-tokens", "6", "-temperature", "9", "-top-p", "0")
	one, _ := llama(t, dir, "-tokens", "6", "-temperature", "9", "-seed", "1")
	other, _ := llama(t, dir, "-tokens", "6", "-temperature", "9", "-seed", "2")
	if one == other || one == greedy {
		t.Errorf("two seeds gave %q and %q, and no temperature %q", one, other, greedy)
	}
}

func TestTextEndsWithTheEndTokenButIdsGoOn(t *testing.T) {
	testenv.Slow(t)
	dir := smallModel(t, nil, nil)
	text := continued(t, dir, "abc", 8)
	ids, _ := llama(t, dir, "-ids", "0,1,2", "-tokens", "8")
	writeJSON(t, dir, "generation_config.json", object{"eos_token_id": []int{99, int(text[3] - 'a')}})
	prints(t, "abc"+text[:strings.IndexByte(text, text[3])]+"\n", dir, "-prompt", "abc", "-tokens", "8")
	prints(t, "abc\n", dir, "-prompt", "abc", "-tokens", "0")

	ok(t, os.Remove(filepath.Join(dir, "tokenizer.json")))
	prints(t, ids, dir, "-ids", "0,1,2", "-tokens", "8")
	_, err := llama(t, dir)
	says(t, err, "-ids needs no tokenizer")
}

func TestATiedModelMayHaveEitherNameOrBoth(t *testing.T) {
	testenv.Slow(t)
	const embedding, head = "model.embed_tokens.weight", "lm_head.weight"
	tied := object{"tie_word_embeddings": true}
	want := continued(t, smallModel(t, nil, func(w map[string]*tensor.Tensor) { w[head] = w[embedding] }), "abc", 8)
	for _, lacking := range []string{embedding, head} {
		dir := smallModel(t, tied, func(w map[string]*tensor.Tensor) {
			w[head] = w[embedding]
			delete(w, lacking)
		})
		prints(t, "abc"+want+"\n", dir, "-prompt", "abc", "-tokens", "8")
	}
	prints(t, continued(t, smallModel(t, nil, nil), "", 8)+"\n", smallModel(t, tied, nil), "-tokens", "8")
}

func TestRotarySettingsOverrideEachOtherAsInTransformers(t *testing.T) {
	frequencies := func(changes object) []float64 {
		dir := t.TempDir()
		writeJSON(t, dir, "config.json", changes)
		c, err := readConfig(dir)
		ok(t, err)
		return c.frequencies
	}
	llama3 := func(original int) object {
		return object{"rope_type": "llama3", "factor": 8, "low_freq_factor": 1, "high_freq_factor": 4, "original_max_position_embeddings": original}
	}
	want := frequencies(object{"rope_parameters": llama3(64)})
	for _, changes := range []object{
		{"rope_parameters": llama3(64), "rope_scaling": object{}},
		{"rope_parameters": llama3(512), "rope_scaling": llama3(64)},
		{"rope_parameters": llama3(512), "original_max_position_embeddings": 64},
	} {
		if !slices.Equal(frequencies(changes), want) {
			t.Errorf("%v gives other frequencies", changes)
		}
	}
}

func TestBenchPrintsBothSpeeds(t *testing.T) {
	out, err := llama(t, smallModel(t, nil, nil), "-bench", "-ids", "1,2", "-tokens", "2")
	if err != nil || !regexp.MustCompile(`^prefill_tokens_per_s \S+\ndecode_tokens_per_s \S+\n$`).MatchString(out) {
		t.Errorf("it printed %q, %v", out, err)
	}
}

func TestASettingThatItLacksIsRefusedByName(t *testing.T) {
	for _, c := range []struct {
		name  string
		value any
		says  string
	}{
		{"model_type", "qwen2", `model_type is "qwen2"`},
		{"architectures", []string{"LlamaForSequenceClassification"}, "architectures"},
		{"hidden_act", "gelu", `hidden_act is "gelu"`},
		{"attention_bias", true, "attention_bias is true"},
		{"mlp_bias", true, "mlp_bias is true"},
		{"sliding_window", 8, "sliding_window is 8"},
		{"quantization_config", object{"quant_method": "fp8"}, "quantization_config"},
		{"rope_scaling", object{"type": "linear", "factor": 2}, `rope_scaling: rope_type is "linear"`},
		{"rope_parameters", object{"rope_type": "yarn"}, `rope_parameters: rope_type is "yarn"`},
		{"rope_parameters", object{"partial_rotary_factor": 0.5}, "partial_rotary_factor is 0.5"},
		{"rope_scaling", object{"rope_type": "llama3"}, "llama3 needs a positive factor"},
		{"num_key_value_heads", 3, "not a multiple of num_key_value_heads"},
		{"num_attention_heads", 0, "num_attention_heads is 0"},
		{"head_dim", 3, "head_dim is 3"},
		{"hidden_size", "16", "hidden_size"},
		{"intermediate_size", 22, "gate_proj.weight has the shape [21 16], but config.json implies [22 16]"},
		{"num_hidden_layers", 1 << 24, "model.layers.2.input_layernorm.weight"},
		{"num_hidden_layers", 1, "model.layers.1."},
		{"max_position_embeddings", 4, "max_position_embeddings, 4"},
	} {
		_, err := llama(t, smallModel(t, object{c.name: c.value}, nil), "-ids", "1,2", "-tokens", "3")
		says(t, err, c.says)
	}
}

func TestAnEditedConfigIsReadOrItsFaultIsPlaced(t *testing.T) {
	for text, want := range map[string]string{
		"\ufeff{\"head_dim\": 3}": "head_dim is 3",
		"{\n\"head_dim\": 4,\n}":  "config.json: the text is not a JSON object: line 3",
		"":                        "line 1",
		`{"eos_token_id": "2"}`:   ": eos_token_id has a JSON string, but must be an integer or a list of them",
	} {
		dir := t.TempDir()
		ok(t, os.WriteFile(filepath.Join(dir, "config.json"), []byte(text), 0o600))
		_, err := readConfig(dir)
		says(t, err, want)
	}
}

func TestWeightsThatItCannotUseAreRefusedByName(t *testing.T) {
	for name, value := range map[string]*tensor.Tensor{
		"model.norm.weight":                    tensor.Vector(make([]int8, 16)),
		"model.layers.0.self_attn.q_proj.bias": tensor.Vector(make([]float32, 16)),
	} {
		_, err := llama(t, smallModel(t, nil, func(w map[string]*tensor.Tensor) { w[name] = value }))
		says(t, err, name)
	}
	_, err := llama(t, smallModel(t, nil, spoil), "-quantize")
	says(t, err, "model.embed_tokens")
}

func TestBadFlagsAreRefused(t *testing.T) {
	dir := smallModel(t, nil, spoil)
	for args, want := range map[string]string{
		"-model=":                             "-model is needed",
		"-model nowhere":                      "config.json",
		"-replicas 0":                         "-replicas is 0",
		"-replicas 999999999":                 "-replicas 999999999",
		"-tokens -1":                          "-tokens is -1",
		"-tokens " + fmt.Sprint(1<<31-1):      "do not fit",
		"-ids 1,,2":                           "is not an id",
		"-ids 26":                             "the id 26",
		"-ids 1 -prompt a":                    "does not go with",
		"-temperature NaN":                    "-temperature is NaN",
		"-listen 127.0.0.1:99999":             "invalid port",
		"-prompt \xff":                        "not UTF-8",
		"-prompt z":                           "NaN",
		"-prompt once upon":                   `unexpected argument "upon"`,
		"-bench -tokens " + fmt.Sprint(1<<20): "do not fit",
	} {
		_, err := llama(t, dir, strings.Fields(args)...)
		says(t, err, want)
	}
}
