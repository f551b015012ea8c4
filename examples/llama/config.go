package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
)

// A config is a folder's config.json, with transformers' defaults for what that leaves out.
type config struct {
	Vocabulary   int     `json:"vocab_size"`
	Hidden       int     `json:"hidden_size"`
	Intermediate int     `json:"intermediate_size"`
	Layers       int     `json:"num_hidden_layers"`
	Heads        int     `json:"num_attention_heads"`
	Groups       int     `json:"num_key_value_heads"`
	HeadSize     int     `json:"head_dim"`
	Positions    int     `json:"max_position_embeddings"`
	Epsilon      float64 `json:"rms_norm_eps"`
	Tied         bool    `json:"tie_word_embeddings"`
	specialTokens

	// Before version 5, transformers wrote the first two in place of the third.
	Theta      float64 `json:"rope_theta"`
	Scaling    *rotary `json:"rope_scaling"`
	Parameters *rotary `json:"rope_parameters"`
	Original   float64 `json:"original_max_position_embeddings"` // it overrides theirs

	frequencies []float64
}

type specialTokens struct {
	Start *int   `json:"bos_token_id"`
	Ends  idList `json:"eos_token_id"`
}

// An idList is written as one id or as a list.
type idList []int

func (l *idList) UnmarshalJSON(text []byte) error {
	var one *int
	if json.Unmarshal(text, &one) != nil {
		return json.Unmarshal(text, (*[]int)(l))
	}
	if one != nil {
		*l = idList{*one}
	}
	return nil
}

// onlyValues has the settings that would change the arithmetic, and what each may be, as JSON.
var onlyValues = [][]string{
	{"model_type", `"llama"`},
	{"architectures", `["LlamaForCausalLM"]`, `["LLaMAForCausalLM"]`},
	{"hidden_act", `"silu"`, `"swish"`},
	{"attention_bias", "false"},
	{"mlp_bias", "false"},
	{"partial_rotary_factor", "1"},
	{"rope_interleaved", "false"},
	{"sliding_window"},
	{"quantization_config"},
}

func readConfig(dir string) (*config, error) {
	c := &config{Vocabulary: 32000, Hidden: 4096, Intermediate: 11008, Layers: 32, Heads: 32, Positions: 2048, Epsilon: 1e-6, Theta: 10000}
	path := filepath.Join(dir, "config.json")
	if err := readJSON(path, c, onlyValues); err != nil {
		return nil, err
	}
	if err := c.complete(); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if err := readJSON(filepath.Join(dir, "generation_config.json"), &c.specialTokens, nil); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return c, nil
}

func readJSON(path string, into any, only [][]string) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if _, err := decodeObject(text, into, only); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

// complete checks c, and works out what follows from it.
func (c *config) complete() (err error) {
	c.Groups, c.HeadSize = cmp.Or(c.Groups, c.Heads), cmp.Or(c.HeadSize, c.Hidden/max(c.Heads, 1))
	const largest = 1 << 24
	for _, size := range []struct {
		name  string
		value int
	}{
		{"vocab_size", c.Vocabulary}, {"hidden_size", c.Hidden}, {"intermediate_size", c.Intermediate}, {"num_hidden_layers", c.Layers},
		{"num_attention_heads", c.Heads}, {"num_key_value_heads", c.Groups}, {"head_dim", c.HeadSize}, {"max_position_embeddings", c.Positions},
	} {
		if size.value < 1 || size.value > largest {
			return fmt.Errorf("%s is %d, but must be from 1 to %d", size.name, size.value, largest)
		}
	}
	switch {
	case c.Heads%c.Groups != 0:
		return fmt.Errorf("num_attention_heads is %d, which is not a multiple of num_key_value_heads, %d", c.Heads, c.Groups)
	case c.HeadSize%2 != 0:
		return fmt.Errorf("head_dim is %d, but rotary positions need pairs", c.HeadSize)
	case c.Epsilon < 0:
		return fmt.Errorf("rms_norm_eps is %v, but cannot be negative", c.Epsilon)
	}
	name, r := "rope_scaling", c.Scaling
	if r == nil || *r == (rotary{}) {
		name, r = "rope_parameters", cmp.Or(c.Parameters, &rotary{})
	}
	r.Theta, r.Original = cmp.Or(r.Theta, c.Theta), cmp.Or(c.Original, r.Original, float64(c.Positions))
	if r.Theta <= 0 {
		return fmt.Errorf("rope_theta is %v, but must be positive", r.Theta)
	}
	if c.frequencies, err = r.frequencies(c.HeadSize); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

type rotary struct {
	Type     string  `json:"rope_type"`
	OldType  string  `json:"type"`
	Theta    float64 `json:"rope_theta"`
	Partial  float64 `json:"partial_rotary_factor"`
	Factor   float64 `json:"factor"`
	Low      float64 `json:"low_freq_factor"`
	High     float64 `json:"high_freq_factor"`
	Original float64 `json:"original_max_position_embeddings"`
}

func (r *rotary) frequencies(headSize int) ([]float64, error) {
	kind := cmp.Or(r.Type, r.OldType, "default")
	switch {
	case kind != "default" && kind != "llama3":
		return nil, fmt.Errorf(`rope_type is %q, which is not supported: only "default" and "llama3" are`, kind)
	case cmp.Or(r.Partial, 1) != 1:
		return nil, fmt.Errorf("partial_rotary_factor is %v, which is not supported", r.Partial)
	case kind == "llama3" && !(r.Factor > 0 && r.Low > 0 && r.High >= r.Low):
		return nil, errors.New("llama3 needs a positive factor and low_freq_factor, and a high_freq_factor that is no smaller")
	}
	frequencies := make([]float64, headSize/2)
	for i := range frequencies {
		f := math.Pow(r.Theta, -2*float64(i)/float64(headSize))
		// Llama 3 slows the pairs that made few turns in its first training, and blends in those between.
		if turns := r.Original * f / (2 * math.Pi); kind == "llama3" && turns < r.High {
			kept := max(0, (turns-r.Low)/(r.High-r.Low))
			f *= kept + (1-kept)/r.Factor
		}
		frequencies[i] = f
	}
	return frequencies, nil
}
