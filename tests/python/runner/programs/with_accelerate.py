"""A training script as people write it for Accelerate. It knows nothing of hybridlog."""

import torch
from accelerate import Accelerator
from faults import at_step

accelerator = Accelerator(cpu=True)
model = torch.nn.Linear(4, 1)
model, optimizer = accelerator.prepare(model, torch.optim.SGD(model.parameters(), lr=0.1))
for step in range(6):
    at_step(step)
    accelerator.backward(model(torch.ones(4)).sum())
    optimizer.step()
    accelerator.print(f"step {step} is done")
