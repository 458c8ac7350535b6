"""Writes pytorch.json, the values that test_like_pytorch.py expects. It needs torch."""

import json
from pathlib import Path


def record():
    import torch
    from torch.nn.functional import cross_entropy

    torch.set_default_dtype(torch.float64)
    torch.manual_seed(0)
    logits, labels = torch.randn(4, 3), torch.tensor([2, -100, 0, 1])
    shares = torch.randn(4, 3).softmax(1)
    found = {"logits": logits.tolist(), "labels": labels.tolist(), "shares": shares.tolist()}

    for name, targets, smoothing in [
        ("ignored", labels, 0.0),
        ("ignored_smooth", labels, 0.2),
        ("shares_smooth", shares, 0.2),
    ]:
        x = logits.clone().requires_grad_()
        (cost := cross_entropy(x, targets, label_smoothing=smoothing)).backward()
        each = cross_entropy(x, targets, label_smoothing=smoothing, reduction="none")
        found[name] = [cost.item(), x.grad.tolist(), each.tolist()]

    def descend(make, **cycle):
        v, w = (torch.tensor(x, requires_grad=True) for x in (1.0, -1.5))
        optimizer = make(v, w)
        peaks = [group["lr"] for group in optimizer.param_groups]
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, peaks, 10, **cycle)
        path = []
        for _ in range(10):
            optimizer.zero_grad()
            (v**2 + v * w + w**4).backward()
            optimizer.step()
            schedule.step()
            path.append([v.item(), w.item()])
        return path

    found["nesterov"] = descend(lambda *x: torch.optim.SGD(x, 0.03, momentum=0.9, nesterov=True))
    found["groups"] = descend(
        lambda v, w: torch.optim.AdamW(
            [{"params": [v], "lr": 0.02}, {"params": [w], "weight_decay": 0}],
            0.2,
            eps=0,
            weight_decay=0.5,
        ),
        pct_start=0.45,
        div_factor=4,
        final_div_factor=10,
    )
    Path(__file__).with_name("pytorch.json").write_text(json.dumps(found) + "\n")


if __name__ == "__main__":
    record()
