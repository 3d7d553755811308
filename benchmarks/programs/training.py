"""A small transformer, bound by kernel launches. Usage: training.py plain|history|history-all"""

import sys

import torch

if sys.argv[1] != "plain":
    options = {"context": "alloc", "stacks": "python"} if sys.argv[1] == "history" else {}
    torch.cuda.memory._record_memory_history(max_entries=100_000, **options)
layer = torch.nn.TransformerEncoderLayer(d_model=256, nhead=4, batch_first=True)
model = torch.nn.TransformerEncoder(layer, num_layers=4).to("cuda")
optimizer = torch.optim.AdamW(model.parameters())
batch = torch.randn(16, 128, 256, device="cuda")


def steps(count):
    for _ in range(count):
        optimizer.zero_grad()
        loss = model(batch).square().mean()
        loss.backward()
        optimizer.step()
    torch.cuda.synchronize()
