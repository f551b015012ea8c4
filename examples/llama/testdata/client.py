"""Usage: client.py URL PROMPT TOKENS. Asks through OpenAI's library, and prints the streamed text."""

import sys

import httpx
import openai

url, prompt, tokens = sys.argv[1:]
client = openai.OpenAI(base_url=url + "/v1", api_key="none", max_retries=0, http_client=httpx.Client(trust_env=False))
ask = dict(model=client.models.list().data[0].id, prompt=prompt, max_tokens=int(tokens))

*events, last = client.completions.create(**ask, stream=True, stream_options={"include_usage": True})
text = "".join(event.choices[0].text for event in events)
assert len(events) > 2 and events[-1].choices[0].finish_reason == "length", events
assert last.usage.completion_tokens == int(tokens), last
assert client.completions.create(**ask).choices[0].text == text
try:
    client.completions.create(**ask, logprobs=2)
    sys.exit("logprobs was not refused")
except openai.BadRequestError as refusal:
    assert "logprobs" in refusal.message, refusal
print(text, end="")
