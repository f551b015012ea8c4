"""Has transformers save small Llamas, and records what it generates from each.

Usage: folders.py DIR. Writes DIR/NAME/ for each kind of folder, with an expected.json inside.
"""

import json
import pathlib
import sys

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

out = pathlib.Path(sys.argv[1])
torch.set_num_threads(1)
PROMPT, TOKENS = "Größe: the quick brown fox jumps over the lazy dog, twice.", 12
# Its pairs fall in all three bands: kept, blended and slowed.
LLAMA3 = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0, "original_max_position_embeddings": 64}

words = Tokenizer(models.BPE())
words.pre_tokenizer, words.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
words.train_from_iterator([PROMPT], trainers.BpeTrainer(
    vocab_size=271, special_tokens=["<unk>", "<s>", "</s>"], initial_alphabet=pre_tokenizers.ByteLevel.alphabet(), show_progress=False))
words.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 1)])
tokenizer = PreTrainedTokenizerFast(tokenizer_object=words, bos_token="<s>", eos_token="</s>")
prompt = tokenizer.encode(PROMPT)


def as_version_4(config):
    rope = config.pop("rope_parameters")
    config["rope_theta"], config["torch_dtype"] = rope.pop("rope_theta"), config.pop("dtype")
    config["rope_scaling"] = None if rope["rope_type"] == "default" else rope


def as_first_llama(config):
    as_version_4(config)
    for later in "rope_theta", "rope_scaling", "head_dim", "num_key_value_heads", "attention_bias", "mlp_bias":
        del config[later]


def save(name, dtype, shard="1GB", edit=None, **settings):
    folder = out / name
    sizes = dict(vocab_size=len(tokenizer), hidden_size=48, intermediate_size=70, num_hidden_layers=2, num_attention_heads=6)
    for seed in range(20):
        torch.manual_seed(seed)
        model = LlamaForCausalLM(LlamaConfig(**sizes | settings, initializer_range=0.2))
        for weight in model.parameters():
            if weight.dim() == 1:
                weight.data.normal_(1, 0.2)
        model.to(dtype).save_pretrained(folder, max_shard_size=shard)
        if edit:
            config = json.loads((folder / "config.json").read_text())
            edit(config)
            (folder / "config.json").write_text(json.dumps(config))
        made = LlamaForCausalLM.from_pretrained(folder, dtype=torch.float32).generate(
            torch.tensor([prompt]), max_new_tokens=TOKENS, do_sample=False, output_logits=True, return_dict_in_generate=True)
        best = torch.cat(made.logits).topk(2).values
        if len(best) == TOKENS and (best[:, 0] - best[:, 1]).min() > 0.01:  # so rounding decides no choice
            break
    else:
        sys.exit(f"{name}: every seed has a close choice")
    tokenizer.save_pretrained(folder)
    ids = made.sequences[0].tolist()
    (folder / "expected.json").write_text(json.dumps({
        "prompt": PROMPT, "text": tokenizer.decode(ids, skip_special_tokens=True),
        "prompt_ids": prompt, "greedy_ids": ids[len(prompt):], "last_logits": made.logits[0][0].tolist(),
    }))


save("float32-untied", torch.float32, num_key_value_heads=3)
save("bfloat16-tied-shards", torch.bfloat16, shard="20KB", num_key_value_heads=2, tie_word_embeddings=True)
save("float16-wide-heads", torch.float16, num_key_value_heads=1, head_dim=22, rope_parameters={"rope_type": "default", "rope_theta": 300.0})
save("llama3", torch.bfloat16, head_dim=16, num_key_value_heads=2, rope_parameters=LLAMA3 | {"rope_theta": 500.0})
save("llama3-version-4", torch.float32, edit=as_version_4, head_dim=16, rope_parameters=LLAMA3 | {"rope_theta": 500.0})
save("first-llama", torch.float16, edit=as_first_llama)
