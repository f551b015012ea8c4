"""Trains tokenizers of each kind, and records what Python's tokenizers does with them.

Usage: peer.py DIR [TOKENIZER.JSON ...]. Writes DIR/NAME.json and DIR/NAME.cases for each
kind, and for each file that is given.
"""

import json
import pathlib
import random
import sys

from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, processors, trainers
from tokenizers import pre_tokenizers as pre

out = pathlib.Path(sys.argv[1])
rng = random.Random(1)

SENTENCES = [
    "Once upon a time, there was a little girl. She didn't know what they'd done, and I'M sure WE'LL see.",
    "Größere Füße, déjà vu, naïve façade, İstanbul, ǅ, it'ſ, e\u0301\u0301 and Tiếng Việt",
    "Съешь же ещё этих мягких булок. Γαζέες καὶ μυρτιές",
    "今天天气很好，我们去公园。日本語のテキストです。 한국어 문장입니다",
    "مرحبا بالعالم ١٢٣٤٥ שלום עולם नमस्ते दुनिया १२३४ สวัสดีครับ",
    "😀 👩‍👩‍👧‍👦 🇳🇴 👍🏽 ❤️ \U0002ebf0\U0002ebf1 \U00010d4a\U00010d40 \ufffd",
    "3.14159 1234567890 1,000,000 ½ Ⅻ x² 2024-01-02 a1b22c333",
    "def f(x):\n\tif x  >= 10:\r\n        return [x,   -x]  \n\n\n# done!!!\n",
]
BITS = [
    *" ".join(SENTENCES).split(" "),
    *[" ", "  ", "     ", "\n", "\r\n", "\n\n", " \n", "\t", "\x0b", "\x1c", "\x85", "\xa0", "\u180e", "\u2028", "\u3000", "\u200b", "\ufeff"] * 3,
    *["'", "'s", "'S", "'re", "'Ve", "'ll", "''d", "\x00", "\x7f", "\xad", "▁", "▁▁", "Ġ", "<0x41>", "!", "...", "7", "0042"],
    *["<s>", "</s>", "<unk>", "<s", "<|end|>", "<|end|>x", "<left>", "<right>", "<n>", "my word", "né"] * 2,
]


def mixture():
    return "".join(rng.choice(BITS) + rng.choice(["", "", " "]) for _ in range(rng.randint(1, 12)))


CORPUS = SENTENCES[:5] * 3 + [mixture() for _ in range(300)]
TEXTS = ["", *SENTENCES, *sorted(set(BITS)), " " * 300 + "a", "a" * 300, "\n " * 100, *(mixture() for _ in range(400))]
TEXTS += ["".join(chr(rng.choice([rng.randrange(0xD800), rng.randrange(0xE000, 0x20000)])) for _ in range(20)) for _ in range(40)]
SPECIAL = ["<unk>", "<s>", "</s>"]
LLAMA3 = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
START = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 1)])


def train(splitter, special=SPECIAL, **options):
    """Returns a vocabulary and merges. They cross the ends of words, so that a wrong cut shows."""
    t = Tokenizer(models.BPE())
    t.pre_tokenizer = splitter
    t.train_from_iterator(CORPUS, trainers.BpeTrainer(vocab_size=1500, special_tokens=special, show_progress=False, **options))
    model = json.loads(t.to_str())["model"]
    return model["vocab"], [tuple(pair) for pair in model["merges"]]


def record(name, text):
    (out / f"{name}.json").write_text(text, encoding="utf-8")
    t = Tokenizer.from_str(text)
    size = t.get_vocab_size()
    encoded = [{"text": text, "ids": t.encode(text).ids} for text in TEXTS]
    drawn = [{"ids": [rng.randrange(rng.choice([270, size + 2])) for _ in range(rng.randint(1, 8))]} for _ in range(500)]
    cases = [case | {"decoded": t.decode(case["ids"])} for case in encoded + drawn]
    (out / f"{name}.cases").write_text(json.dumps({"size": size, "cases": cases}))


def build(name, model, edit=None, **parts):
    t = Tokenizer(model)
    for part, value in parts.items():
        setattr(t, part, value)
    t.add_special_tokens([*SPECIAL, "<|end|>", AddedToken("<left>", lstrip=True), AddedToken("<right>", rstrip=True), AddedToken("<n>", normalized=True)])
    t.add_tokens([AddedToken("<|end|>x", normalized=False), "my word", "né"])
    file = json.loads(t.to_str())
    if edit:
        edit(file)
    record(name, json.dumps(file, ensure_ascii=False))


def old_merges(file):
    file["model"]["merges"] = [" ".join(pair) for pair in file["model"]["merges"]]
    for key in ("ignore_merges", "type"):
        del file["model"][key]


def old_metaspace(file):
    file["pre_tokenizer"] = file["decoder"] = {"type": "Metaspace", "replacement": "▁", "add_prefix_space": True}


def byte_level(**options):
    return pre.ByteLevel(**{"add_prefix_space": False} | options)


vocab, merges = train(byte_level(use_regex=False), initial_alphabet=pre.ByteLevel.alphabet())
common = {"decoder": decoders.ByteLevel(), "post_processor": processors.ByteLevel()}
build("gpt2", models.BPE(vocab, merges, continuing_subword_prefix="", end_of_word_suffix=""), old_merges, pre_tokenizer=byte_level(), **common)
build("prefix-space", models.BPE(vocab, merges), pre_tokenizer=pre.Sequence([pre.Digits(), byte_level(add_prefix_space=True)]), **common)
build("smollm", models.BPE(vocab, merges), pre_tokenizer=pre.Sequence([pre.Digits(individual_digits=True), byte_level()]), **common)
for name, kept in {"llama3": merges, "ignore-merges": merges[::2]}.items():
    build(name, models.BPE(vocab, kept, ignore_merges=True), decoder=decoders.ByteLevel(),
          pre_tokenizer=pre.Sequence([pre.Split(Regex(LLAMA3), "isolated"), byte_level(use_regex=False)]),
          post_processor=processors.Sequence([processors.ByteLevel(), START]))

BYTES = [f"<0x{b:02X}>" for b in range(256)]
vocab, merges = train(pre.Metaspace(split=False), SPECIAL + BYTES, limit_alphabet=120)
pieces = {"unk_token": "<unk>", "fuse_unk": True, "byte_fallback": True}
joining = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
common = {"decoder": decoders.Sequence([*joining, decoders.Strip(" ", 1, 0)]), "post_processor": START}
build("llama2", models.BPE(vocab, merges, **pieces), old_merges, **common,
      normalizer=normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]))
build("metaspace-first", models.BPE(vocab, merges, **pieces), pre_tokenizer=pre.Metaspace(prepend_scheme="first", split=False), **common)
build("metaspace-never", models.BPE(vocab, merges, **pieces), pre_tokenizer=pre.Metaspace(prepend_scheme="never"), decoder=decoders.Sequence(joining),
      post_processor=processors.TemplateProcessing(single="<s> $A </s>", special_tokens=[("<s>", 1), ("</s>", 2)]))
build("metaspace-old", models.BPE(vocab, merges, unk_token="<unk>"), old_metaspace)
some_bytes = {token.replace("<0xE", "<0xe"): id for token, id in vocab.items()}
build("some-bytes", models.BPE(some_bytes, merges, **pieces), pre_tokenizer=pre.Metaspace(), **common)
build("bare", models.BPE(vocab, merges))

for i, path in enumerate(sys.argv[2:]):
    record(f"given{i}", pathlib.Path(path).read_text(encoding="utf-8"))
