import torch
from arrays import FIXED, steps

x = torch.randn(8, 256, device="cuda")
models = {}
for request in steps():
    model = torch.nn.Linear(256, 256).cuda()  # leak model_per_request.models[...]
    (model(x).relu() * 2).sum().item()
    models[0 if FIXED else request] = model
