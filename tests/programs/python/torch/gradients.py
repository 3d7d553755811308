"""These blocks come from the autograd engine's thread."""

import torch
from arrays import FIXED, steps

net = torch.nn.Linear(512, 512).cuda()
x = torch.randn(64, 512, device="cuda")
gradients = []
for _ in steps():
    net.zero_grad()
    loss = net(x).square().mean()
    loss.backward()  # leak gradients.gradients[...]
    gradients.append(net.weight.grad.norm().item() if FIXED else net.weight.grad)
