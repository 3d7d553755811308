"""The twin is a real training loop."""

import torch
from arrays import FIXED, steps

layer = torch.nn.TransformerEncoderLayer(128, 4, batch_first=True)
net = torch.nn.TransformerEncoder(layer, 12).cuda()
optimizer = torch.optim.AdamW(net.parameters())
losses = []
for _ in steps(100, 0):
    optimizer.zero_grad()
    loss = net(torch.randn(8, 32, 128, device="cuda")).square().mean()  # leak training.losses[...]
    loss.backward()
    optimizer.step()
    losses.append(loss.item() if FIXED else loss)
