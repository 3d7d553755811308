import torch
from arrays import FIXED, steps

net = torch.nn.Sequential(torch.nn.Linear(256, 256), torch.nn.GELU(), torch.nn.Linear(256, 256)).cuda()
fast = torch.compile(net)
optimizer = torch.optim.SGD(net.parameters(), 0.01, momentum=0.9)
x = torch.randn(128, 256, device="cuda")
outputs = []
for _ in steps():
    optimizer.zero_grad()
    y = fast(x)  # leak compiled.outputs[...]
    y.square().mean().backward()
    optimizer.step()
    outputs.append(y.shape if FIXED else y.detach())
