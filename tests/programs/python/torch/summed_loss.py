import torch
from arrays import FIXED, steps

net = torch.nn.Sequential(torch.nn.Linear(256, 256), torch.nn.Tanh(), torch.nn.Linear(256, 1)).cuda()
x = torch.randn(512, 256, device="cuda")
total = 0
for _ in steps():
    loss = net(x).square().mean()  # leak summed_loss.total, through its autograd graph
    total += loss.item() if FIXED else loss
