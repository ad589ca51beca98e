"""A training process refreshes a serving process's distilgpt2, with no second copy of the model.

    python refresh.py [MODEL]

MODEL is a name on the Hugging Face hub, or a folder. Both processes use the GPU if there is one.
"""

import multiprocessing
import sys
from typing import Any

import tensorspan as ts
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
LESSON = "The quickest way to refresh a server is to push its weights."
STEPS = 2


def load(name: str) -> Any:
    model: Any = AutoModelForCausalLM.from_pretrained(name)
    return model.to(DEVICE).eval()


def predict(model: Any, tokens: torch.Tensor) -> Any:
    with torch.no_grad():
        return model(tokens).logits


def serve(channel: ts.Channel, name: str) -> None:
    model = load(name)
    while True:
        try:
            tensors, request = channel.recv()
        except EOFError:
            return
        if request == b"refresh":
            # A state dict is over the model's own memory, so this writes the live weights.
            channel.pull(model.state_dict())
        else:
            channel.send([predict(model, ts.to(tensors[0], "torch"))])


def ask(channel: ts.Channel, tokens: torch.Tensor) -> Any:
    channel.send([tokens], meta=b"predict")
    (logits,), _ = channel.recv()
    return ts.to(logits, "torch")


def main(name: str = "distilbert/distilgpt2") -> None:
    channel, theirs = ts.Channel.pair()
    server = multiprocessing.get_context("spawn").Process(target=serve, args=(theirs, name))
    with theirs:
        server.start()

    with channel:
        model = load(name)
        tokenizer = AutoTokenizer.from_pretrained(name)
        tokens = torch.tensor([tokenizer.encode(LESSON)], device=DEVICE)
        optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
        for step in range(STEPS):
            loss = model(tokens, labels=tokens).loss
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            expected = predict(model, tokens)
            stale = (ask(channel, tokens) - expected).abs().max()

            channel.send([], meta=b"refresh")
            channel.push(model.state_dict())  # the embedding and the output layer are tied

            fresh = (ask(channel, tokens) - expected).abs().max()
            print(f"step {step}: the server's logits were off by {stale:.2f}, and now by {fresh}")
            assert stale > 0.1 and fresh < 1e-4
    server.join()


if __name__ == "__main__":
    main(*sys.argv[1:])
